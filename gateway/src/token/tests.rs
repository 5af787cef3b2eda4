use rand::rngs::StdRng;
use rand::{RngExt, SeedableRng};

use super::*;

fn keys() -> (tempfile::TempDir, Keys) {
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("key-1"), "AAECAwQFBgcICQoLDA0ODxAREhMUFRYXGBkaGxwdHh8=").unwrap();
    let keys = Keys::load(folder.path()).unwrap();
    (folder, keys)
}

fn scope(keys: &Keys, namespace: &str, role: &str, tenants: &[&str]) -> Tokenizer {
    let tenants: Vec<_> = tenants.iter().map(ToString::to_string).collect();
    Tokenizer::new(keys, namespace, role, [("tenant", tenants.as_slice())])
}

fn token(tokenizer: &Tokenizer, class: &str, value: &str) -> String {
    let mut out = String::from("before\t");
    tokenizer.encode(class, value, &mut out);
    out.split_off("before\t".len())
}

#[test]
fn any_value_comes_back() {
    let (_folder, keys) = keys();
    let tokenizer = scope(&keys, "shop", "support", &["42"]);
    let mut random = StdRng::seed_from_u64(1);
    for length in 0..200 {
        let letters = ['a', '\0', ' ', 'ÿ', '語', '\u{10ffff}'];
        let value: String = (0..length).map(|_| letters[random.random_range(0..letters.len())]).collect();
        let token = token(&tokenizer, "first_name", &value);
        assert_eq!(class_of(&token), Some("first_name"));
        assert_eq!(tokenizer.decode("first_name", &token), Some(value.clone()));
        assert_eq!(reveal(&keys, &token), Ok(value));
    }
}

#[test]
fn a_token_means_nothing_in_another_scope_or_class() {
    let (_folder, keys) = keys();
    let home = scope(&keys, "shop", "support", &["42", "7"]);
    let ada = token(&home, "name", "Ada");
    assert_eq!(token(&scope(&keys, "shop", "support", &["7", "42"]), "name", "Ada"), ada);
    for other in [
        scope(&keys, "bank", "support", &["42", "7"]),
        scope(&keys, "shop", "analyst", &["42", "7"]),
        scope(&keys, "shop", "support", &["427"]),
        scope(&keys, "shops", "upport", &["42", "7"]),
    ] {
        assert_ne!(token(&other, "name", "Ada"), ada);
        assert_ne!(other.salt(), home.salt());
        assert_eq!(other.decode("name", &ada), None);
    }
    assert_eq!(home.decode("city", &ada), None);
    assert_eq!(home.decode("city", &ada.replace("tok_name", "tok_city")), None);
}

#[test]
fn no_changed_or_cut_token_is_accepted() {
    let (_folder, keys) = keys();
    let ada = token(&scope(&keys, "shop", "support", &[]), "name", "Ada");
    for at in 0..ada.len() {
        assert!(reveal(&keys, ada.split_at(at).0).is_err());
        for other in ["0", "z", "é"] {
            let mut changed = ada.clone();
            changed.replace_range(at..=at, other);
            assert!(changed == ada || reveal(&keys, &changed).is_err(), "{changed}");
        }
    }
}

#[test]
fn short_values_have_one_length() {
    let (_folder, keys) = keys();
    let tokenizer = scope(&keys, "shop", "support", &[]);
    assert!((0..=18).all(|length| token(&tokenizer, "name", &"x".repeat(length)).len() == 66));
}

#[test]
fn tokens_survive_a_rotation_in_both_directions() {
    let (folder, keys) = keys();
    let old = scope(&keys, "shop", "support", &["42"]);
    assert_eq!(Keys::rotate(folder.path()).unwrap(), 2);
    let new = scope(&Keys::load(folder.path()).unwrap(), "shop", "support", &["42"]);
    assert!(token(&new, "name", "Ada").starts_with("tok_name_a2"));
    assert_eq!(new.decode("name", &token(&old, "name", "Ada")).as_deref(), Some("Ada"));
    assert_eq!(old.decode("name", &token(&new, "name", "Ada")).as_deref(), Some("Ada"));
}

/// Agents and reviewers keep tokens, so the format must not drift. Python's `cryptography` computed this one.
#[test]
fn the_format_is_standard_aes_siv() {
    let (_folder, keys) = keys();
    let expected = "tok_name_a1BvlebUFaBdVDMZkLtAc3hy12qCRzpaDFWARdWZ64Afda3XnHpJ40s9h";
    assert_eq!(token(&scope(&keys, "shop", "support", &["42"]), "name", "Ada"), expected);
}
