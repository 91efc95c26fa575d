use std::collections::BTreeSet;

use super::*;

fn gpu() -> DeviceProperties {
    let attributes = [
        ("gpu.io/model", Attribute::String("H100 SXM".into())),
        ("gpu.io/cuda", Attribute::Version("9.0.0".into())),
        ("bus.io/numa", Attribute::Int(1)),
    ];
    DeviceProperties {
        driver: "gpu.io".into(),
        attributes: attributes.into_iter().map(|(name, value)| (name.into(), value)).collect(),
        capacity: [("gpu.io/memory".into(), "85899345920".into())].into(),
        allows_multiple_allocations: false,
    }
}

#[test]
fn selectors_mean_what_they_do_in_kubernetes() {
    let cases = [
        ("device.driver == 'gpu.io' && device.attributes['bus.io'].numa == 1", Some(true)),
        ("device.attributes['gpu.io'].model.lowerAscii().matches('^a100')", Some(false)),
        ("device.attributes['gpu.io'].cuda.isGreaterThan(semver('8.9.0'))", Some(true)),
        ("device.capacity['gpu.io'].memory.compareTo(quantity('80Gi')) >= 0", Some(true)),
        ("device.capacity['gpu.io'].memory == quantity('80Gi')", Some(true)),
        ("device.capacity['gpu.io'].memory.isGreaterThan(quantity('80Gi'))", Some(false)),
        ("cel.bind(g, device.attributes['gpu.io'], g.model.startsWith('H100') && has(g.cuda))", Some(true)),
        ("['A100', 'H100'].exists(m, device.attributes['gpu.io'].model.contains(m))", Some(true)),
        ("device.attributes['gpu.io'].?mig.orValue(true)", Some(true)),
        ("device.attributes['bus.io'].?numa.orValue(0) == 1", Some(true)),
        ("has(device.attributes['other.io'].model) || 'other.io' in device.attributes", Some(false)),
        ("device.attributes['other.io'].model == 'x'", None),
        ("device.attributes['other.io'].model == 'x' || device.driver == 'gpu.io'", Some(true)),
        ("device.attributes['gpu.io'].model in ['A100 SXM', 'H100 SXM']", Some(true)),
        (
            "device.attributes['gpu.io'].model.find('[0-9]+') == '100' && matches(device.driver, r'^\\w+[.]io$')",
            Some(true),
        ),
        ("device.driver.matches('(')", None),
        ("device.driver", None),
    ];
    let mut programs = Programs::default();
    for (selector, verdict) in cases {
        assert_eq!(programs.test(&selector.into(), &gpu()), verdict, "{selector}");
    }
}

#[test]
fn a_selector_is_bounded_in_size_depth_and_work() {
    let nest = |times, wrap: fn(String) -> String, core: &str| (0..times).fold(core.to_owned(), |it, _| wrap(it));
    let doubling = nest(20, |it| format!("cel.bind(s, s + s, {it})"), "s == ''");
    let boxed = nest(8, |it| format!("cel.bind(s, optional.of([{}]), {it})", ["s"; 100].join(",")), "s == s");
    let squares = ["s.replace('', s) == ''"; 300].join(" || ");
    let cases = [
        (format!("'{}' == ''", "x".repeat(MAX_BYTES)), "longer than"),
        (format!("{} == 1", ["1"; 5000].join("+")), "nested more than"),
        (nest(200, |it| format!("({it})"), "true"), "CEL"),
        (nest(9, |it| format!("[0,1,2,3,4,5,6,7,8,9].all(i, {it})"), "true"), "costs too much"),
        (format!("cel.bind(s, 'xx', {doubling})"), "costs too much"),
        (format!("cel.bind(s, 1, {boxed})"), "costs too much"),
        (format!("cel.bind(s, '{}', {squares})", "x".repeat(1000)), "costs too much"),
        (nest(2, |it| format!("[0,1,2,3,4,5,6,7,8,9].all(i, {it})"), "'a'.matches('a')"), "costs too much"),
        (r"'a'.matches('(\\pL{100}){100}') || true".into(), "costs too much"),
        ("size(lists.range(2000000000)) > 0".into(), "not supported"),
        ("Message{} == 1".into(), "not supported"),
        ("device.driver ==".into(), "not valid CEL"),
    ];
    for (selector, problem) in cases {
        let (mut programs, selector) = (Programs::default(), Text::from(selector));
        assert_eq!(programs.test(&selector, &gpu()), None, "{selector:.40}");
        let found = programs.compile(&selector).err().unwrap_or_default();
        assert!(found.contains(problem), "{selector:.40}: {found}");
    }
}

#[test]
fn the_deepest_selector_is_evaluated_within_a_threads_usual_stack() {
    let chain = format!("device.driver{} == 'gpu.io'", ".lowerAscii()".repeat(usize::from(MAX_DEPTH) - 2));
    assert_eq!(Programs::default().test(&chain.into(), &gpu()), Some(true));
}

const LEAVES: [&str; 18] = [
    "device",
    "device.driver",
    "device.attributes['gpu.io']",
    "device.attributes['gpu.io'].model",
    "device.attributes['gpu.io'].cuda",
    "device.attributes['bus.io'].numa",
    "device.capacity['gpu.io'].memory",
    "x",
    "true",
    "null",
    "-1",
    "9223372036854775807",
    "18446744073709551615u",
    "1e308",
    "'é%.9f'",
    "'9e2147483647'",
    "b'\\xff'",
    "[]",
];

/// Each `@` stands for an expression.
const FORMS: &str = "@ == @; @ < @; @ + @; @ - @; @ * @; @ / @; @ % @; (@ || @); @ && @; !@; -@; (@ ? @ : @); @ in @; \
    [@, @]; {@: @}; @[@]; @[?@]; @.?x; @.x; has(@.x); @.all(x, @); @.exists(x, @); @.map(x, @); @.filter(x, @); \
    cel.bind(x, @, @); size(@); int(@); string(@); quantity(@); semver(@); duration(@); optional.of(@); @.orValue(@); \
    @.compareTo(@); @.add(@); @.asInteger(); @.matches(@); @.replace(@, @); @.split(@); @.substring(@, @); \
    @.format([@]); @.charAt(@); @.slice(@, @); @.sort(); math.abs(@)";

fn expression(random: &mut fastrand::Rng, depth: u32) -> String {
    let forms: Vec<_> = FORMS.split("; ").collect();
    if depth == 0 || random.u8(..5) == 0 {
        return LEAVES[random.usize(..LEAVES.len())].into();
    }
    let form = forms[random.usize(..forms.len())];
    form.chars().map(|part| if part == '@' { expression(random, depth - 1) } else { part.into() }).collect()
}

/// A hang, an overflowed stack or a panic that gets out would each fail it.
#[test]
fn any_text_gets_a_verdict_or_an_error_and_the_same_each_time() {
    let (mut programs, mut verdicts, mut malformed) = (Programs::default(), BTreeSet::new(), 0);
    for seed in 0..400 {
        let mut random = fastrand::Rng::with_seed(seed);
        let mut text: Vec<char> = format!("({}) != 1", expression(&mut random, 1 + seed as u32 % 3)).chars().collect();
        for _ in (0..random.usize(1..4)).filter(|_| seed % 4 == 0) {
            let at = random.usize(..text.len());
            text[at] = random.choice("([{}])'\"\\.,:?!é\0 ".chars().collect::<Vec<_>>()).unwrap();
        }
        let selector = Text::from(String::from_iter(text));
        let verdict = programs.test(&selector, &gpu());
        assert_eq!(verdict, programs.test(&selector, &gpu()), "{selector}");
        verdicts.insert(verdict);
        malformed += usize::from(programs.compile(&selector).is_err());
    }
    assert!(verdicts.len() == 3 && (20..150).contains(&malformed), "{verdicts:?}, and {malformed} malformed");
}
