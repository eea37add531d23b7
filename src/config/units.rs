//! Sizes, rates and durations. A spelling that people read in two ways is refused.

use std::time::Duration;

use bytesize::ByteSize;

const NO_SIZE: &str = r#"must be a size, such as "2 MiB" or "500 kB""#;
const NO_RATE: &str = r#"must be a rate, such as "2 MiB/s" or "500 kB/s", or "unlimited""#;
const NO_DURATION: &str = r#"must be a time with its unit, such as "500ms", "10s", "5m" or "36h""#;
const BITS: &str = r#"the unit may mean bits or bytes; give bytes, as in "2 MB/s" or "2 MiB/s""#;
const ZERO: &str = r#"must be above zero; where a limit can be lifted, write "unlimited""#;

/// Far above any use, and far enough below the types' ends for sums not to overflow.
const MOST_BYTES: u64 = 1 << 50;
const LONGEST: Duration = Duration::from_secs(100 * 366 * 24 * 3600);

pub(super) fn size(text: &str) -> Result<u64, &'static str> {
    let (number, unit) = split(text);
    let bytes = text.parse::<ByteSize>().map_err(|_| NO_SIZE)?.as_u64();
    match bytes {
        _ if matches!(&*unit.to_ascii_lowercase(), "k" | "m" | "g" | "t") => {
            Err("the unit is ambiguous; write kB, MB or GB for powers of 1000, or KiB, MiB or GiB")
        }
        _ if may_group_thousands(number) => Err(THOUSANDS),
        0 => Err(ZERO),
        ..1000 if unit.is_empty() => {
            Err(r#"a bare number counts bytes; add a unit, as in "2 MiB""#)
        }
        MOST_BYTES.. => Err("is too large"),
        _ => Ok(bytes),
    }
}

pub(super) fn rate(text: &str) -> Result<u64, &'static str> {
    let (amount, per) = text.split_once('/').unwrap_or((text, "s"));
    let unit = split(amount).1;
    let lower = unit.to_ascii_lowercase();
    if lower.contains("bit") || lower.ends_with("bps") || matches!(unit, "Kb" | "Mb" | "Gb") {
        return Err(BITS);
    }
    if !matches!(&*per.trim().to_ascii_lowercase(), "s" | "sec" | "second") {
        return Err(NO_RATE);
    }
    size(amount.trim()).map_err(|error| if error == NO_SIZE { NO_RATE } else { error })
}

pub(crate) fn duration(text: &str) -> Result<Duration, &'static str> {
    if text.split(|c: char| !c.is_alphabetic()).any(|unit| unit == "M") {
        return Err(r#""M" may mean minutes or months; write "min" or "months""#);
    }
    let words: Vec<_> = text.split_whitespace().collect();
    match humantime::parse_duration(&words.join(" ").to_lowercase()).map_err(|_| NO_DURATION)? {
        _ if may_group_thousands(split(text).0) => Err(THOUSANDS),
        Duration::ZERO => Err(ZERO),
        time if time < Duration::from_millis(1) => Err("must be at least 1ms"),
        time if time > LONGEST => Err("must be at most 100 years"),
        time => Ok(time),
    }
}

const THOUSANDS: &str = "the dot may mark thousands or decimals; write the number without it";

fn may_group_thousands(number: &str) -> bool {
    number.split_once('.').is_some_and(|(whole, rest)| rest.len() == 3 && whole != "0")
}

fn split(text: &str) -> (&str, &str) {
    let unit = text.trim_start_matches(|c: char| c.is_ascii_digit() || c == '.');
    (&text[..text.len() - unit.len()], unit.trim())
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn usual_spellings_give_the_same_value() {
        for text in ["2 MiB", "2MiB", "2mib", "2Mi", "2048 KiB", "2097152", "2\u{a0}MiB"] {
            assert_eq!(size(text), Ok(2 << 20), "{text}");
        }
        for text in ["2 MB/s", "2MB", "2 mb / sec", "2000 kB/S", "2.0 MB/second", "2000000"] {
            assert_eq!(rate(text), Ok(2_000_000), "{text}");
        }
        for text in ["36h", "36 H", "36 Hours", "1d 12h", "1.5d", "2160m", "129600000MS"] {
            assert_eq!(duration(text), Ok(Duration::from_secs(36 * 3600)), "{text}");
        }
    }

    #[test]
    fn what_can_be_read_in_two_ways_is_refused() {
        for text in ["2M", "2", "1.024 kB", "1,5 MB", "1,024", "0", "0 MB", "-1", "", "9999 PB"] {
            assert!(size(text).is_err(), "{text}");
        }
        for text in ["16 Mbps", "16 Mbit/s", "16 Mb/s", "2 MBps"] {
            assert_eq!(rate(text), Err(BITS), "{text}");
        }
        assert_eq!(rate("2 MB/min"), Err(NO_RATE));
        for text in ["5M", "300", "0s", "-1", "1.000s", "1us", "999 years", ""] {
            assert!(duration(text).is_err(), "{text}");
        }
    }
}
