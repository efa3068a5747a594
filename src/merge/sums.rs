//! Adds up both sides' changes to a number, in decimal, so that 0.1 and 0.2 make 0.3.

use crate::sqlite::Value;

/// The digits without the point, and how many of them follow it.
fn decimal(value: &Value) -> Option<(i128, u32)> {
    let text = match value {
        Value::Integer(number) => return Some(((*number).into(), 0)),
        Value::Real(bits) => f64::from_bits(*bits).to_string(),
        _ => str::from_utf8(value.as_text()?).ok()?.into(),
    };
    let (whole, fraction) = text.split_once('.').unwrap_or((&text, ""));
    let is_plain = fraction.bytes().all(|digit| digit.is_ascii_digit());
    let digits = format!("{whole}{fraction}").parse().ok().filter(|_| is_plain)?;
    Some((digits, fraction.len().try_into().ok()?))
}

/// The target's number plus the source's change, with as many decimals as any of them has.
pub fn of(versions: [&Value; 3]) -> Option<String> {
    let [base, source, target] = versions.map(decimal);
    let numbers = [base?, source?, target?];
    let scale = numbers.iter().map(|(_, scale)| *scale).max()?;
    let [base, source, target] =
        numbers.map(|(digits, own)| digits.checked_mul(10i128.checked_pow(scale - own)?));
    let sum = target?.checked_add(source?.checked_sub(base?)?)?;
    if scale == 0 {
        return i64::try_from(sum).ok().map(|sum| sum.to_string());
    }
    let digits = format!("{:01$}", sum.unsigned_abs(), scale as usize + 1);
    let (whole, fraction) = digits.split_at(digits.len() - scale as usize);
    Some(format!("{}{whole}.{fraction}", if sum < 0 { "-" } else { "" }))
}

#[cfg(test)]
mod tests {
    use super::Value;

    #[test]
    fn decimals_add_up_exactly() {
        let sum = |texts: [&str; 3]| super::of(texts.map(Value::text).each_ref());
        assert_eq!(sum(["0", "0.1", "0.2"]).unwrap(), "0.3");
        assert_eq!(sum(["7.0", "5", "6.0"]).unwrap(), "4.0");
        assert_eq!(sum(["1", "0.25", "0.5"]).unwrap(), "-0.25");
        assert_eq!(sum(["1", "many", "2"]), None);
        assert_eq!(sum(["0", "1", &i64::MAX.to_string()]), None);
    }
}
