//! Quantities and durations.

use joiner_crds::duration;
use joiner_model::{Amount, Quantity, keys};

pub fn scalars(text: &str) -> bool {
    quantity(text) | duration(text)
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

fn duration(text: &str) -> bool {
    let Ok(read) = duration::parse_or_never(text) else { return false };
    assert!(read.is_none_or(|read| duration::parse(&format!("{}ns", read.as_nanos())) == Ok(read)));
    true
}
