//! Cutting a file into YAML streams, and respelling what kubectl takes but a YAML 1.2 parser does not. No line moves.

use std::borrow::Cow;

use serde::de::IgnoredAny;

/// Stands for the dash of `[kubectl, apply, -f, -]` while that is parsed. Unicode reserves it for such uses.
const DASH: char = '\u{fdd0}';

/// One YAML stream. It is copied only if it must be respelt, since it may be refused long before its end.
pub(super) struct Text<'a> {
    pub yaml: Cow<'a, str>,
    /// The lines of the file before it.
    pub lines_before: u32,
    /// Bytes were replaced when the file was decoded.
    damaged: bool,
    dashes_hidden: bool,
}

/// JSON values may follow each other without `---`. Each is a stream, and so is whatever comes after them.
pub(super) fn streams(file: &str, damaged: bool) -> impl Iterator<Item = Text<'_>> {
    let (mut next, mut lines) = (Some(0), 0);
    std::iter::from_fn(move || {
        let start = next?;
        let rest = &file[start..];
        let mut values = serde_json::Deserializer::from_str(rest).into_iter::<IgnoredAny>();
        let is_json = rest.trim_start().starts_with('{') && matches!(values.next(), Some(Ok(_)));
        next = is_json.then(|| start + values.byte_offset());
        let part = &file[start..next.unwrap_or(file.len())];
        let mut text = Text { yaml: part.into(), lines_before: lines, damaged, dashes_hidden: false };
        if is_json {
            lines += memchr::memchr_iter(b'\n', part.as_bytes()).count() as u32;
            text.yaml = escape_unprintable(part);
        } else {
            // Files that were joined with `---` still have their byte-order marks.
            if memchr::memmem::find(part.as_bytes(), "\n\u{feff}".as_bytes()).is_some() {
                text.yaml = part.replace("\n\u{feff}", "\n").into();
            }
            text.hide_dashes();
        }
        Some(text)
    })
}

impl Text<'_> {
    /// A scalar as the file has it.
    pub fn restore(&self, scalar: &str) -> Result<String, &'static str> {
        if self.damaged && scalar.contains(char::REPLACEMENT_CHARACTER) {
            return Err("holds bytes that are not UTF-8; save the file as UTF-8");
        }
        Ok(if self.dashes_hidden { scalar.replace(DASH, "-") } else { scalar.to_owned() })
    }

    fn hide_dashes(&mut self) {
        let lone = ["-,", "-]", "-}"];
        // The stand-in must not be there already, either as itself or as an escape.
        let is_escape = |rest: &str| {
            let begins = |escape: &str| rest.get(..escape.len()).is_some_and(|it| it.eq_ignore_ascii_case(escape));
            begins("ufdd0") || begins("u0000fdd0")
        };
        let is_taken = |yaml: &str| yaml.contains(DASH) || yaml.split('\\').skip(1).any(is_escape);
        // One pass, since the text may have 256 MiB and be refused at its first line.
        let is_lone = |at: usize| lone.iter().any(|dash| self.yaml[at..].starts_with(dash));
        if memchr::memchr_iter(b'-', self.yaml.as_bytes()).any(is_lone) && !is_taken(&self.yaml) {
            for dash in lone {
                self.yaml = self.yaml.replace(dash, &format!("{DASH}{}", &dash[1..])).into();
            }
            self.dashes_hidden = true;
        }
    }
}

/// In JSON these can only be inside a string, where an escape means the same.
fn escape_unprintable(json: &str) -> Cow<'_, str> {
    // Each of them begins with one of these bytes.
    if memchr::memchr3(0x7f, 0xc2, 0xef, json.as_bytes()).is_none() {
        return json.into();
    }
    let mut yaml = String::with_capacity(json.len());
    for letter in json.chars() {
        match letter {
            '\u{7f}'..='\u{9f}' | '\u{fffe}' | '\u{ffff}' => yaml += &format!("\\u{:04x}", letter as u32),
            _ => yaml.push(letter),
        }
    }
    yaml.into()
}
