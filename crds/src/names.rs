//! Kubernetes' rules for names. Each check returns what is wrong, if anything is.

use crate::violation::quoted;

pub(crate) const KEY_FORM: &str = "an optional lower-case domain and a slash, then up to 63 letters, digits, '-', '_' \
    or '.' that start and end with a letter or digit";
pub(crate) const VALUE_FORM: &str =
    "up to 63 letters, digits, '-', '_' or '.' that start and end with a letter or digit";

pub(crate) fn qualified_name_fault(text: &str) -> Option<String> {
    let valid = match text.split_once('/') {
        Some((domain, name)) => is_subdomain(domain) && is_name(name),
        None => is_name(text),
    };
    (!valid).then(|| format!("{} is not a qualified name; write {KEY_FORM}", quoted(text)))
}

pub fn label_value_fault(text: &str) -> Option<String> {
    (!text.is_empty() && !is_name(text)).then(|| format!("{} is not a label value; write {VALUE_FORM}", quoted(text)))
}

pub(crate) fn object_name_fault(text: &str) -> Option<String> {
    (!is_subdomain(text)).then(|| {
        format!(
            "{} is not a valid name; write up to 253 lower-case letters, digits, '-' or '.' that start and end with \
             a letter or digit",
            quoted(text)
        )
    })
}

fn is_name(text: &str) -> bool {
    text.len() <= 63 && is_word(text, |c| c.is_ascii_alphanumeric(), "-_.")
}

fn is_subdomain(text: &str) -> bool {
    text.len() <= 253 && text.split('.').all(|part| is_word(part, |c| matches!(c, 'a'..='z' | '0'..='9'), "-"))
}

fn is_word(text: &str, plain: fn(char) -> bool, inner: &str) -> bool {
    text.starts_with(plain) && text.ends_with(plain) && text.chars().all(|c| plain(c) || inner.contains(c))
}
