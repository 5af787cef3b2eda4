//! The checks that tell a real number of some scheme from digits that only look like one.

pub fn digits(text: &str) -> impl DoubleEndedIterator<Item = u32> + Clone {
    text.chars().filter_map(|letter| letter.to_digit(10))
}

fn number(digits: impl Iterator<Item = u32>) -> u64 {
    digits.take(19).fold(0, |number, digit| number * 10 + u64::from(digit))
}

pub fn luhn(text: &str) -> bool {
    let weigh = |(place, digit): (usize, u32)| if place % 2 == 0 { digit } else { digit * 2 % 10 + digit / 5 };
    digits(text).rev().enumerate().map(weigh).sum::<u32>() % 10 == 0
}

/// A length and a prefix that a card network issues, and the Luhn check.
pub fn card(text: &str) -> bool {
    let issued = matches!(
        (number(digits(text).take(4)), digits(text).count()),
        (4000..=4999, 13 | 16 | 19)
            | (2200..=2204 | 2221..=2720 | 5000..=5899, 16)
            | (3400..=3499 | 3700..=3799, 15)
            | (3000..=3059 | 3600..=3699 | 3800..=3999, 14 | 16)
            | (3500..=3599 | 6000..=6999, 16 | 19)
    );
    issued && luhn(text)
}

/// Each country's IBAN length.
const IBAN_LENGTHS: &str = "AD24 AE23 AL28 AT20 AZ28 BA20 BE16 BG22 BH22 BI27 BR29 BY28 CH21 CR22 CY28 CZ24 DE22 DJ27 \
    DK18 DO28 EE20 EG29 ES24 FI18 FK18 FO18 FR27 GB22 GE22 GI23 GL18 GR27 GT28 HN28 HR21 HU28 IE22 IL23 IQ23 IS26 IT27 \
    JO30 KW30 KZ20 LB28 LC32 LI21 LT20 LU20 LV21 LY25 MC27 MD24 ME22 MK19 MN20 MR27 MT31 MU30 NI28 NL18 NO15 OM23 PK24 \
    PL28 PS29 PT25 QA29 RO24 RS22 RU33 SA24 SC31 SD18 SE24 SI19 SK24 SM27 SO23 ST25 SV28 TL23 TN24 TR26 UA29 VA22 VG24 \
    XK20 YE30";

/// The length in bytes of the valid IBAN that `text` starts with.
pub fn iban(text: &str) -> Option<usize> {
    let country = text.get(..2)?;
    let entry = IBAN_LENGTHS.split(' ').find(|entry| entry.get(..2).is_some_and(|it| it.eq_ignore_ascii_case(country)));
    let length = number(digits(entry?)) as usize;
    let symbols = text.char_indices().filter_map(|(at, symbol)| Some((at, symbol.to_digit(36)?))).take(length);
    let (last, _) = symbols.clone().nth(length - 1)?;
    let rotated = symbols.clone().skip(4).chain(symbols.take(4));
    let remainder = rotated.fold(0, |rest, (_, value)| (rest * if value < 10 { 10 } else { 100 } + value) % 97);
    (remainder == 1).then_some(last + 1)
}

/// Spain's DNI and NIE.
pub fn spanish(text: &str) -> bool {
    let lead = text.chars().next().and_then(|letter| "XYZ".find(letter)).map(|lead| lead as u32);
    let place = number(lead.into_iter().chain(digits(text))) % 23;
    b"TRWAGMYFPDXBNJZSQVHLCKE".get(place as usize) == text.as_bytes().last()
}

/// France's social security number.
pub fn french(text: &str) -> bool {
    97 - number(digits(text).take(13)) % 97 == number(digits(text).skip(13))
}

/// China's resident identity number (ISO 7064 MOD 11-2).
pub fn chinese(text: &str) -> bool {
    text.chars().fold(0, |sum, symbol| (sum * 2 + symbol.to_digit(10).unwrap_or(10)) % 11) == 1
}
