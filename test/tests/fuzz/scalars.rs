//! Quantities and durations.

use joiner_crds::duration;
use joiner_model::{Amount, Quantity, keys};

use crate::fuzz;

#[test]
fn quantities() {
    let samples = ["250m", "1.5Gi", "129e6", "-1E-3", "+.5k", "8Ei", "100n", "0012345678901234567890123.5Ki"];
    fuzz("quantities", |mutator| mutator.texts(&samples, 3000), quantity);
}

fn quantity(text: &str) -> bool {
    let Ok(quantity) = text.parse::<Quantity>() else { return false };
    assert!(quantity.is_negative() || quantity + quantity >= quantity);
    // Digits past the twentieth are rounded up.
    let again: Quantity = quantity.to_string().parse().expect("what we write is a quantity");
    assert!(again.amount_of(keys::MEMORY).abs_diff(quantity.amount_of(keys::MEMORY)) <= 1);
    for resource in [keys::CPU, keys::MEMORY] {
        let amount = quantity.amount_of(resource);
        let written = Amount(resource, amount).to_string();
        assert_eq!(written.parse().map(|it: Quantity| it.amount_of(resource)), Ok(amount));
    }
    true
}

#[test]
fn durations() {
    let samples = ["720h", "1h30m15s", "1.5h", "250ms", "+.5µs", "-0s", "0", "Never", "2562047h47m16.854775807s"];
    fuzz("durations", |mutator| mutator.texts(&samples, 3000), duration);
}

fn duration(text: &str) -> bool {
    let Ok(read) = duration::parse_or_never(text) else { return false };
    assert!(read.is_none_or(|read| duration::parse(&format!("{}ns", read.as_nanos())) == Ok(read)));
    true
}
