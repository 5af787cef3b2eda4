//! A query's shape without the lexer, whose work would be most of what a cached query costs.
//!
//! Skimming takes out only literals that cannot change how the text around them is read, and it may take for one what
//! is not, as in a comment. That is harmless: plans are cached under the lexer's shapes alone, so such a shape finds none.

use crate::parse::Literal;

/// Longer text is left to the lexer and its limits.
const MAX_BYTES: usize = 64 << 10;

/// As [`Lexed::shape`](crate::parse::Lexed::shape), if the result is one that the lexer has ever given.
pub(crate) fn shape(sql: &str) -> Option<(String, Vec<Literal>)> {
    if sql.len() > MAX_BYTES || sql.contains('\0') {
        return None;
    }
    let (mut key, mut literals, mut rest) = (String::with_capacity(sql.len()), Vec::new(), sql);
    let is_in_word = |byte: u8| byte.is_ascii_alphanumeric() || !byte.is_ascii() || b"_$.@:?#".contains(&byte);
    while let Some(first) = rest.bytes().next() {
        let literal;
        (literal, rest) = if first == b'\'' {
            let (text, after) = rest.get(1..)?.split_once('\'')?;
            (Some(Literal::Text(Some(text).filter(|text| !text.contains('\\'))?.to_owned())), after)
        } else {
            let (word, after) =
                rest.split_at_checked(rest.bytes().take_while(|byte| is_in_word(*byte)).count().max(1))?;
            let is_number = first.is_ascii_digit()
                && !after.starts_with(['\'', '"'])
                && word.splitn(2, '.').all(|part| !part.is_empty() && part.bytes().all(|byte| byte.is_ascii_digit()));
            if !is_number {
                key.push_str(word);
            }
            (is_number.then(|| Literal::Number(word.to_owned())), after)
        };
        if let Some(literal) = literal {
            key.extend(literal.placeholder());
            literals.push(literal);
        }
    }
    Some((key, literals))
}

#[cfg(test)]
mod tests {
    use std::collections::HashSet;

    use rand::rngs::StdRng;
    use rand::seq::IndexedRandom;
    use rand::{RngExt, SeedableRng};

    use crate::Engine;
    use crate::parse::Lexed;

    #[test]
    fn a_skimmed_shape_that_the_lexer_knows_is_the_lexers_own() {
        #[rustfmt::skip]
        let pieces = [
            "0", "12", "1.5", "99999999999999999999", "'a'", "''", "'1'", "'\\'", "'*/'", "'\n'", "'\"'", "'", "\"", "`", " ", " ", ",",
            "x", "e", "E", "b", "N", "L", "U&", "_", "é", ".", "-", "+", "--", "/*", "*/", "\n", "$", "$$", ":", "@", "#", "[", "]",
        ];
        let mut random = StdRng::seed_from_u64(1);
        let mut text = |_| (0..random.random_range(1..5)).map(|_| *pieces.choose(&mut random).unwrap()).collect();
        let texts: Vec<String> = (0..60_000).map(&mut text).collect();
        for engine in [Engine::Postgres, Engine::MySql, Engine::Sqlite] {
            let lexed: Vec<_> =
                texts.iter().map(|text| Lexed::new(engine.dialect(), text).ok().map(|lexed| lexed.shape())).collect();
            let known: HashSet<_> = lexed.iter().flatten().map(|(key, _)| key).collect();
            let mut found = 0;
            for (text, lexed) in texts.iter().zip(&lexed) {
                let Some(skimmed) = super::shape(text).filter(|(key, _)| known.contains(key)) else { continue };
                assert_eq!(Some(&skimmed), lexed.as_ref(), "{engine:?}: {text:?}");
                found += usize::from(!skimmed.1.is_empty());
            }
            assert!(found > 5000, "{engine:?}: {found}");
        }
    }
}
