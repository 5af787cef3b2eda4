//! The frame of an HTML report: one page that loads nothing and runs nothing.

use maud::{DOCTYPE, Markup, PreEscaped, html};

/// `style` goes in unescaped, so it is `'static`: never a user's text.
pub fn self_contained(title: &str, style: &'static str, body: &Markup) -> Markup {
    html! {
        (DOCTYPE)
        html lang="en" {
            head {
                meta charset="utf-8";
                meta name="viewport" content="width=device-width, initial-scale=1";
                meta http-equiv="Content-Security-Policy" content="default-src 'none'; style-src 'unsafe-inline'";
                title { (title) }
                style { (PreEscaped(style)) }
            }
            body { (body) }
        }
    }
}
