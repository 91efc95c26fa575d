use std::time::Duration;

use joiner_crds::duration::{DurationError, parse, parse_or_never};

#[test]
fn reads_gos_syntax() {
    let seconds = [("720h", 2_592_000), ("1.5h", 5400), ("5s1h", 3605), ("+.5m", 30), ("5.s", 5), ("0", 0), ("-0s", 0)];
    for (text, seconds) in seconds {
        assert_eq!(parse(text), Ok(Duration::from_secs(seconds)), "{text}");
    }
    assert_eq!(parse("1ms2us3µs4ns"), Ok(Duration::from_nanos(1_005_004)));
    assert_eq!(parse("2562047h47m16.854775807s"), Ok(Duration::from_nanos(i64::MAX as u64)));
    assert_eq!(parse_or_never("Never"), Ok(None));
}

#[test]
fn says_what_is_wrong() {
    for text in ["", "-", "5", "h", ".h", "1d", "1..5h", "1h5", "1 h", " 1h", "1H", "1h-5m", "--1h", "true", "Never"] {
        assert_eq!(parse(text), Err(DurationError::Malformed(text.to_owned())));
    }
    assert_eq!(parse("-1m"), Err(DurationError::Negative("-1m".to_owned())));
    for text in ["2562048h".to_owned(), "2562047h1h".to_owned(), format!("{}.5h", "9".repeat(100))] {
        assert_eq!(parse(&text), Err(DurationError::TooLong(text)));
    }
}
