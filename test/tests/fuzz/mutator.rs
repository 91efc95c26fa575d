//! Seeded damage to text and to JSON.

use fastrand::Rng;
use serde_json::{Map, Value, json};

/// At the edges of the integer types, and of what a float can say.
const NUMBERS: &str = "0 -0 -1 1 2 0.5 255 1e-400 1e19 1e308 2147483647 -2147483648 4294967295 4294967296 \
    9223372036854775807 -9223372036854775808 9223372036854775808 18446744073709551615 \
    340282366920938463463374607431768211455 0.000000000000000000000000000000000000000001";
/// What means something in one of the formats.
const TOKENS: [&str; 60] = [
    "", " ", "\t", "\n", "\r", "\r\n", "\n\n", "\0", "\u{7f}", "é", "\u{a0}", "\u{85}", "\u{2028}", "\u{feff}", "𝄞",
    "\"", "'", "\\", "\\u", "\\ud800", "{", "}", "[", "]", "{{", ",", ":", ": ", "- ", "? ", "#", "&a ", "*a", "<<: ",
    "!!int ", "|", ">-", "\n---\n", "\n...\n", "%", "=", ";", "/", "*", ".", "+", "-", "--", "_", "e", "0x", "Ei", "h",
    "ns", "null", "true", "Never", "NaN", "\"\"\"", "items: ",
];
const TIMES: [&str; 3] = ["0001-01-01T00:00:00Z", "9999-12-30T22:00:00Z", "-009999-01-02T01:59:59Z"];
const MOST_BYTES: usize = 1 << 16;

pub(crate) struct Mutator(Rng);

impl Mutator {
    pub(crate) fn new(seed: u64) -> Self {
        Self(Rng::with_seed(seed))
    }

    pub(crate) fn pick<'a, T>(&mut self, items: &'a [T]) -> &'a T {
        &items[self.below(items.len())]
    }

    /// The same on every platform.
    fn below(&mut self, end: usize) -> usize {
        self.0.u32(..end as u32) as usize
    }

    /// One half of the time, two a quarter of the time, and so on.
    fn few(&mut self) -> u32 {
        1 + self.0.u8(..).trailing_zeros()
    }

    /// Each is a sample with a few edits, some of which take text from another.
    pub(crate) fn texts(&mut self, samples: &[impl AsRef<str>], count: usize) -> Vec<String> {
        let text = |_| {
            let (mut text, other) = (self.pick(samples).as_ref().to_owned(), self.pick(samples).as_ref());
            (0..self.few()).for_each(|_| self.edit_text(&mut text, other));
            text
        };
        (0..count).map(text).collect()
    }

    /// Each is the sample with a few values changed, mostly to others of their type, so that it gets past decoding.
    pub(crate) fn trees(&mut self, sample: &Value, count: usize) -> Vec<String> {
        let mut places = Vec::new();
        pointers(sample, "", &mut places);
        let tree = |_| {
            let mut tree = sample.clone();
            for _ in 0..self.few() {
                let (place, other) = (self.pick(&places), self.pick(&places));
                let twins =
                    Vec::from_iter(places.iter().filter(|it| it.rsplit('/').next() == place.rsplit('/').next()));
                // The same field of another object makes names meet that should not.
                let other = if self.0.bool() { other } else { self.pick(&twins) };
                let Some((value, other)) = tree.pointer_mut(place).zip(sample.pointer(other)) else { continue };
                self.edit_value(value, other);
                // Sums overflow only when several terms are large.
                if self.below(4) == 0 && !value.is_object() && !value.is_array() {
                    let edited = value.clone();
                    for twin in twins {
                        tree.pointer_mut(twin).into_iter().for_each(|value| *value = edited.clone());
                    }
                }
            }
            tree.to_string()
        };
        (0..count).map(tree).collect()
    }

    fn number(&mut self) -> &'static str {
        let numbers = Vec::from_iter(NUMBERS.split(' '));
        numbers[self.below(numbers.len())]
    }

    fn span(&mut self, text: &str) -> std::ops::Range<usize> {
        let (start, longest) = (self.below(text.len() + 1), *self.pick(&[2, 8, 200]));
        text.floor_char_boundary(start)..text.floor_char_boundary(start + self.below(longest))
    }

    fn edit_text(&mut self, text: &mut String, other: &str) {
        let span = self.span(text);
        let (range, new) = match self.below(16) {
            0..3 => (span.start..span.start, (*self.pick(&TOKENS)).to_owned()),
            3..5 => (span, (*self.pick(&TOKENS)).to_owned()),
            5..7 => (span, String::new()),
            7..9 => (span, other[self.span(other)].to_owned()),
            9 => (span.start..span.start, char::from(self.0.u8(..)).to_string()),
            10 => (span.start..text.len(), String::new()),
            11 => (span.clone(), text[span].repeat(*self.pick(&[2, 2, 3, 40, 300]))),
            12 => (span.start..span.start, self.pick(&TOKENS).repeat(*self.pick(&[2, 3, 120, 3000]))),
            _ => {
                let digit = |c: char| c.is_ascii_digit();
                let start = text[span.start..].find(digit).map(|at| span.start + at).or(text.find(digit)).unwrap_or(0);
                let end = text[start..].find(|c| !digit(c)).map_or(text.len(), |at| start + at);
                (start..end, self.number().to_owned())
            }
        };
        text.replace_range(range, &new);
        text.truncate(text.floor_char_boundary(MOST_BYTES));
    }

    fn edit_value(&mut self, value: &mut Value, other: &Value) {
        let roll = self.below(10);
        match value {
            _ if roll == 0 => *value = self.pick(&[Value::Null, json!([]), json!({}), json!(""), json!(0)]).clone(),
            _ if roll < 3 => *value = other.clone(),
            Value::Bool(flag) => *flag = !*flag,
            Value::Null | Value::Number(_) => *value = self.number().parse().unwrap_or_default(),
            Value::String(text) if text.ends_with('Z') && roll < 8 => *text = (*self.pick(&TIMES)).to_owned(),
            Value::String(text) if text.starts_with(|c: char| c.is_ascii_digit()) && roll < 8 => {
                *text =
                    format!("{}{}", self.number(), text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.'));
            }
            Value::String(text) => self.edit_text(text, other.as_str().unwrap_or_default()),
            Value::Array(items) if items.is_empty() => items.push(other.clone()),
            Value::Array(items) if roll < 6 => drop(items.remove(self.below(items.len()))),
            Value::Array(items) => items.push(self.pick(items).clone()),
            Value::Object(fields) => self.edit_fields(fields, other),
        }
    }

    /// Drops or renames a field, or takes on those of another map.
    fn edit_fields(&mut self, fields: &mut Map<String, Value>, other: &Value) {
        let chosen = fields.keys().nth(self.below(fields.len() + 1)).cloned();
        match chosen.and_then(|key| fields.remove_entry(&key)) {
            Some((mut key, value)) if self.0.bool() => {
                self.edit_text(&mut key, "");
                fields.insert(key, value);
            }
            Some(_) => {}
            None => fields.extend(other.as_object().cloned().unwrap_or_default()),
        }
    }
}

fn pointers(value: &Value, own: &str, all: &mut Vec<String>) {
    all.push(own.to_owned());
    let mut enter =
        |step: &str, child| pointers(child, &format!("{own}/{}", step.replace('~', "~0").replace('/', "~1")), all);
    match value {
        Value::Array(items) => items.iter().enumerate().for_each(|(at, item)| enter(&at.to_string(), item)),
        Value::Object(fields) => fields.iter().for_each(|(key, field)| enter(key, field)),
        _ => {}
    }
}
