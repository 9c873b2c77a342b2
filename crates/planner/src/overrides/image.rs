//! Editing one component of an image reference.

use berth_model::rules::{EditOperation, ImageComponent, ImageEdit};

/// An absent part is empty. Nothing is defaulted: `nginx` has no registry and no tag.
struct Image<'a> {
    registry: &'a str,
    repository: &'a str,
    tag: &'a str,
    digest: &'a str,
}

/// `None` if `image` is not an image reference.
pub fn edited(image: &str, edit: &ImageEdit) -> Option<String> {
    let mut image = Image::parse(image)?;
    let current = match edit.component {
        ImageComponent::Registry => image.registry,
        ImageComponent::Repository => image.repository,
        ImageComponent::Tag if image.tag.is_empty() => image.digest,
        ImageComponent::Tag => image.tag,
    };
    let value = match edit.op {
        EditOperation::Add => format!("{current}{}", edit.value),
        EditOperation::Replace => edit.value.clone(),
        EditOperation::Remove => String::new(),
    };
    match edit.component {
        ImageComponent::Registry => image.registry = &value,
        ImageComponent::Repository => image.repository = &value,
        ImageComponent::Tag if edit.op == EditOperation::Remove || is_tag(&value) => {
            (image.tag, image.digest) = (&value, "");
        }
        ImageComponent::Tag if is_digest(&value) => (image.tag, image.digest) = ("", &value),
        ImageComponent::Tag => {}
    }
    let mark = |part: &str, mark| if part.is_empty() { "" } else { mark };
    let Image { registry, repository, tag, digest } = image;
    Some([registry, mark(registry, "/"), repository, mark(tag, ":"), tag, mark(digest, "@"), digest].concat())
}

impl<'a> Image<'a> {
    fn parse(text: &'a str) -> Option<Self> {
        let (named, digest) = match text.split_once('@') {
            Some((named, digest)) => is_digest(digest).then_some((named, digest))?,
            None => (text, ""),
        };
        // A colon before a slash is a registry's port.
        let (name, tag) = match named.rsplit_once(':').filter(|(_, tag)| !tag.contains('/')) {
            Some((name, tag)) => is_tag(tag).then_some((name, tag))?,
            None => (named, ""),
        };
        let (first, rest) = name.split_once('/').unwrap_or(("", name));
        let is_path = |path: &str| path.len() <= 255 && path.split('/').all(is_path_part);
        let valid = is_path(name) || is_host(first) && is_path(rest);
        let (registry, repository) =
            if first.contains(['.', ':']) || first == "localhost" { (first, rest) } else { ("", name) };
        valid.then_some(Self { registry, repository, tag, digest })
    }
}

fn is_host(text: &str) -> bool {
    let is_port = |port: &str| !port.is_empty() && port.bytes().all(|c| c.is_ascii_digit());
    let host = text.rsplit_once(':').filter(|(_, port)| is_port(port)).map_or(text, |(host, _)| host);
    match host.strip_prefix('[').and_then(|host| host.strip_suffix(']')) {
        Some(address) => address.parse::<std::net::Ipv6Addr>().is_ok(),
        None => host.split('.').all(|label| {
            let plain = |c: char| c.is_ascii_alphanumeric();
            label.starts_with(plain) && label.ends_with(plain) && label.chars().all(|c| plain(c) || c == '-')
        }),
    }
}

/// Runs of lower-case letters and digits, joined by `.`, `_`, `__` or dashes.
fn is_path_part(text: &str) -> bool {
    let plain = |c: char| c.is_ascii_lowercase() || c.is_ascii_digit();
    let joins = |joint: &str| matches!(joint, "." | "_" | "__") || joint.bytes().all(|c| c == b'-');
    text.starts_with(plain) && text.ends_with(plain) && text.split(plain).all(joins)
}

fn is_tag(text: &str) -> bool {
    let word = |c: char| c.is_ascii_alphanumeric() || c == '_';
    text.len() <= 128 && text.starts_with(word) && text.chars().all(|c| word(c) || c == '.' || c == '-')
}

fn is_digest(text: &str) -> bool {
    let is_name = |part: &str| {
        part.starts_with(|c: char| c.is_ascii_alphabetic()) && part.bytes().all(|c| c.is_ascii_alphanumeric())
    };
    text.split_once(':').is_some_and(|(algorithm, hex)| {
        algorithm.split(['-', '_', '+', '.']).all(is_name)
            && hex.len() >= 32
            && hex.bytes().all(|c| c.is_ascii_hexdigit())
    })
}
