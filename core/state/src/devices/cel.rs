//! Device selectors, on a CEL interpreter that lacks some of what DRA promises and has no bound on its work.

use std::cell::Cell;
use std::collections::{BTreeMap, HashMap};
use std::panic::{AssertUnwindSafe, catch_unwind};
use std::sync::{Arc, LazyLock};

use joiner_model::{Attribute, Text};
use kube::core::cel::KubeCelExt;
use kube::core::cel::cel::common::ast::{
    CallExpr, ComprehensionExpr, EntryExpr, Expr, ListExpr, LiteralValue, SelectExpr, operators,
};
use kube::core::cel::cel::objects::Key;
use kube::core::cel::cel::parser::Parser;
use kube::core::cel::cel::{Context, ExecutionError, IdedExpr, Value};
use rustc_hash::FxHashMap;

/// Kubernetes' own limit.
const MOST_BYTES: usize = 10 * 1024;
const MOST_DEPTH: u16 = 32;
/// One evaluation's allowance. Each step pays for the size of its result, and no result may pass `LARGEST`, so that
/// no single call can make a huge one.
const BUDGET: usize = 200_000;
const LARGEST: usize = 8192;
/// The parser recurses once for each operator of a chain, before anything can count them.
const PARSER_STACK: usize = 256 << 20;
const MOST_PROGRAMS: usize = 4096;

thread_local!(static SPENT: Cell<usize> = const { Cell::new(0) });

static FUNCTIONS: LazyLock<Context<'static>> = LazyLock::new(|| {
    let mut context = Context::default().with_all();
    context.add_function("@pay", pay);
    context.add_function("@domain", domain);
    context
});

/// All that a selector can see of a device. Names have their domains.
#[derive(Clone, Debug, Default, PartialEq, Eq, Hash)]
pub(super) struct Traits {
    pub(super) driver: Text,
    pub(super) attributes: BTreeMap<Text, Attribute>,
    pub(super) capacity: BTreeMap<Text, Text>,
    pub(super) allows_multiple_allocations: bool,
}

/// Compiled selectors, by their text.
#[derive(Debug, Default)]
pub(crate) struct Programs(FxHashMap<Text, Result<IdedExpr, String>>);

impl Programs {
    /// An error is a phrase that follows "a selector that".
    pub(super) fn compile(&mut self, selector: &Text) -> Result<&IdedExpr, String> {
        if self.0.len() >= MOST_PROGRAMS && !self.0.contains_key(selector) {
            self.0.clear();
        }
        self.0.entry(selector.clone()).or_insert_with(|| compile(selector)).as_ref().map_err(Clone::clone)
    }

    /// `None` for an error. A selector that overspends once is not tried on further devices.
    pub(super) fn test(&mut self, selector: &Text, device: &Traits) -> Option<bool> {
        let program = self.compile(selector).ok()?;
        let mut scope = FUNCTIONS.new_inner_scope();
        scope.add_variable_from_value("device", device.value());
        SPENT.set(0);
        let outcome = catch_unwind(AssertUnwindSafe(|| scope.resolve(program)));
        if SPENT.get() > BUDGET {
            self.0.insert(selector.clone(), Err("costs too much to evaluate; simplify it".into()));
            return None;
        }
        if let Ok(Ok(Value::Bool(verdict))) = outcome { Some(verdict) } else { None }
    }
}

fn compile(source: &str) -> Result<IdedExpr, String> {
    if source.len() > MOST_BYTES {
        return Err(format!("is longer than {MOST_BYTES} bytes; shorten it"));
    }
    let parse = || {
        let parser = Parser::new().enable_optional_syntax(true).max_recursion_depth(MOST_DEPTH);
        let mut program = parser.parse(source).map_err(|all| match all.errors.first() {
            Some(first) => format!("is not valid CEL at column {}: {:.100}", first.pos.1, first.msg),
            None => "is not valid CEL".into(),
        })?;
        adapt(&mut program, 0).map(|()| program)
    };
    std::thread::scope(|scope| {
        let parser = std::thread::Builder::new().stack_size(PARSER_STACK).spawn_scoped(scope, parse);
        parser.ok().and_then(|parser| parser.join().ok()).unwrap_or_else(|| Err("cannot be parsed as CEL".into()))
    })
}

fn node(expr: Expr) -> IdedExpr {
    IdedExpr { id: 0, expr }
}

fn call(function: &str, argument: Expr) -> Expr {
    Expr::Call(CallExpr { func_name: function.into(), target: None, args: vec![node(argument)] })
}

/// Rewrites what the interpreter would get wrong, and makes each step pay.
fn adapt(program: &mut IdedExpr, depth: u16) -> Result<(), String> {
    if depth > MOST_DEPTH {
        return Err(format!("is nested more than {MOST_DEPTH} deep; simplify it"));
    }
    let mut expr = match std::mem::take(&mut program.expr) {
        Expr::Call(call) => adapt_call(call)?,
        other => other,
    };
    let (children, pays): (Vec<&mut IdedExpr>, bool) = match &mut expr {
        Expr::Call(it) => (it.target.as_deref_mut().into_iter().chain(&mut it.args).collect(), true),
        Expr::Comprehension(it) => {
            let ComprehensionExpr { iter_range, accu_init, loop_cond, loop_step, result, .. } = &mut **it;
            (vec![iter_range, accu_init, loop_cond, loop_step, result], true)
        }
        Expr::List(it) => (it.elements.iter_mut().collect(), true),
        Expr::Map(it) => {
            let entries = it.entries.iter_mut().flat_map(|entry| match &mut entry.expr {
                EntryExpr::MapEntry(it) => vec![&mut it.key, &mut it.value],
                EntryExpr::StructField(it) => vec![&mut it.value],
            });
            (entries.collect(), true)
        }
        Expr::Select(it) => (vec![&mut *it.operand], false),
        Expr::Ident(_) | Expr::Literal(_) => (Vec::new(), false),
        Expr::Struct(_) | Expr::Unspecified => return Err("builds a message, which is not supported".into()),
    };
    children.into_iter().try_for_each(|child| adapt(child, depth + 1))?;
    program.expr = if pays { call("@pay", expr) } else { expr };
    Ok(())
}

fn adapt_call(mut call: CallExpr) -> Result<Expr, String> {
    let is_named = |it: &IdedExpr, name: &str| matches!(&it.expr, Expr::Ident(own) if own == name);
    let is_by_domain = |it: &IdedExpr| {
        matches!(&it.expr, Expr::Select(SelectExpr { operand, field, test: false })
            if is_named(operand, "device") && matches!(field.as_str(), "attributes" | "capacity"))
    };
    let is_of = |library| call.target.as_deref().is_some_and(|target| is_named(target, library));
    match (call.func_name.as_str(), call.args.as_mut_slice()) {
        ("range", _) => return Err("uses lists.range, which is not supported".into()),
        // A loop over nothing still names its accumulator in its result.
        ("bind", [IdedExpr { expr: Expr::Ident(name), .. }, value, body]) if is_of("cel") => {
            let idle = || node(Expr::Literal(LiteralValue::Null));
            return Ok(Expr::Comprehension(Box::new(ComprehensionExpr {
                iter_range: node(Expr::List(ListExpr::default())),
                accu_var: std::mem::take(name),
                accu_init: std::mem::take(value),
                loop_cond: idle(),
                loop_step: idle(),
                result: std::mem::take(body),
                ..ComprehensionExpr::default()
            })));
        }
        (operators::INDEX, [domains, _]) if is_by_domain(domains) => call.func_name = "@domain".into(),
        // The interpreter's `.?` fails on a missing field, and its `[?]` does not.
        (operators::OPT_SELECT, _) => call.func_name = operators::OPT_INDEX.into(),
        _ => {}
    }
    Ok(Expr::Call(call))
}

fn size(value: &Value) -> usize {
    1 + match value {
        Value::String(text) => text.len(),
        Value::Bytes(bytes) => bytes.len(),
        Value::List(items) => items.iter().map(size).sum(),
        Value::Map(map) => map.map.values().map(size).sum(),
        _ => 0,
    }
}

fn pay(value: Value) -> Result<Value, ExecutionError> {
    let size = size(&value);
    SPENT.set(SPENT.get().saturating_add(if size > LARGEST { BUDGET + 1 } else { size + 10 }));
    if SPENT.get() > BUDGET { Err(ExecutionError::function_error("@pay", "over budget")) } else { Ok(value) }
}

/// In DRA, a domain that the device does not have is empty.
fn domain(domains: Value, name: Arc<String>) -> Result<Value, ExecutionError> {
    let Value::Map(domains) = domains else { return Err(ExecutionError::NoSuchOverload) };
    Ok(domains.map.get(&Key::String(name)).cloned().unwrap_or_else(|| HashMap::<String, Value>::new().into()))
}

impl Traits {
    fn value(&self) -> Value {
        // The library's own constructors are the only way to its quantities and versions.
        let parsed = |constructor, text: &str| {
            let literal = Expr::Literal(LiteralValue::String(text.into()));
            FUNCTIONS.resolve(&node(call(constructor, literal))).ok()
        };
        let attribute = |attribute: &Attribute| match attribute {
            Attribute::Bool(value) => Some(Value::Bool(*value)),
            Attribute::Int(value) => Some(Value::Int(*value)),
            Attribute::String(text) => Some(Value::from(&**text)),
            Attribute::Version(text) => parsed("semver", text),
        };
        Value::from(HashMap::from([
            ("driver", Value::from(&*self.driver)),
            ("attributes", by_domain(&self.attributes, attribute)),
            ("capacity", by_domain(&self.capacity, |amount| parsed("quantity", amount))),
            ("allowMultipleAllocations", Value::Bool(self.allows_multiple_allocations)),
        ]))
    }
}

fn by_domain<T>(named: &BTreeMap<Text, T>, value: impl Fn(&T) -> Option<Value>) -> Value {
    let mut domains: HashMap<&str, HashMap<&str, Value>> = HashMap::new();
    for ((domain, name), value) in named.iter().filter_map(|(name, it)| name.split_once('/').zip(value(it))) {
        domains.entry(domain).or_default().insert(name, value);
    }
    domains.into()
}

#[cfg(test)]
mod tests {
    use super::*;

    fn gpu() -> Traits {
        let attributes = [
            ("gpu.io/model", Attribute::String("H100 SXM".into())),
            ("gpu.io/cuda", Attribute::Version("9.0.0".into())),
            ("bus.io/numa", Attribute::Int(1)),
        ];
        Traits {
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
        let cases = [
            (format!("'{}' == ''", "x".repeat(MOST_BYTES)), "longer than"),
            (format!("{} == 1", ["1"; 5000].join("+")), "nested more than"),
            (nest(200, |it| format!("({it})"), "true"), "CEL"),
            (nest(9, |it| format!("[0,1,2,3,4,5,6,7,8,9].all(i, {it})"), "true"), "costs too much"),
            (format!("cel.bind(s, 'xx', {doubling})"), "costs too much"),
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
}
