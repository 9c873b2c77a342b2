//! Files give the same objects here as in the real kubectl.

use berth_model::manifest::{File, read};
use berth_sandbox::Tool;
use serde_json::Value;
use tokio::process::Command;

use crate::run;

const HEAD: &str = "apiVersion: x.io/v1\nkind: T\nmetadata: {name: a}\n";
const JSON: &str = r#"{"apiVersion": "x.io/v1", "kind": "T", "metadata": {"name": "a"}"#;

fn files() -> Vec<Vec<u8>> {
    let bodies = [
        "v: [0644, 0o644, 0x1F, 0X1F, 0b11, -0b11, 1_000, 089, 1e3, 1.0, 1.10, .5, 5., +1, -0x1f, -0, 0_7, +.5, 12e03]",
        "v: [1:30, 2001-01-01, 2001-01-01T10:00:00Z, 1e999, _1, =, 1.2.3, 0x, -inf, +nan, 1e, '0644', 100m, -, --1]",
        "v: [y, N, yes, No, yEs, ON, off, True, ~, Null, nULL, 'on', \"null\"]",
        "v: {1: a, 1.5: b, yes: c, 0644: e, 1.0e3: f, \"on\": 1, n: 2}",
        "v: [!!str 1, !!int \"3\", !!float 3, !!binary aGk=, !foo 3, ! 4, !!null \"\", !!bool \"yes\", !x [1]]",
        "v: {a: 1, b: 2, a: 3}",
        "b: &b {a: 1, c: 1}\nv: {a: 2, <<: *b, c: 3}\nw: {<<: [{a: 2, b: 2}, *b], \"<<\": 3}\nx: [*b, &s t, *s]",
        "v: [\n1,\n2\n]\nw:\n  x: \"a\nb\"\n  z: {\n a: 1\n  }",
        "v: |\n  one\n\n  two\nw: >-\n  a\n  b\nx: |+\n  kept\n\nz: |\n  last",
        "v: |\n  a\n  ---\n  b\nw:\nx: ''\nz: é😀 # comment",
        "v: [kubectl, apply, -f, -]\nw: {a: -}\nx: |\n  tr -d [a-,-]\nz: '[-]'",
        "v: .inf",
        "v: {~: a}",
        "v: {{ .Values.name }}",
        "v: {<<: 3}",
        "v: *nowhere",
        "v:\n\t- tab",
    ];
    let several =
        format!("---\n# Source: chart/a.yaml\n---\n{HEAD}v: |\n  é\n  b\n--- # next\n\n---\nnull\n---\n{HEAD}...\n");
    let texts = [
        several.replace('\n', "\r\n"),
        format!("\u{feff}{several}"),
        format!("{HEAD}---\n\u{feff}{HEAD}"),
        format!("{HEAD}v: &a 1\n---\n{HEAD}v: *a\n"),
        format!("apiVersion: v1\nkind: List\nitems:\n- {JSON}}}\n- {JSON}, v: 1}}\n"),
        "apiVersion: x.io/v1\nkind: TList\nitems:\n- metadata: {name: a}\n".to_owned(),
        format!("apiVersion: v1\nkind: List\nitems: []\n---\n{HEAD}"),
        format!("{JSON},\n\t\"v\":[\"\\ud83d\\ude00\\/\\u0000\u{7f}\u{85}\u{2028}\",1.5,null,\"yes\"],\"<<\":{{}}}}"),
        format!("{JSON}, \"{}\": 1}}", "k".repeat(2000)),
        format!("{JSON}}}{JSON}, \"v\": 1}}\n{JSON}}}\n"),
        format!("{JSON}}}\n---\n{HEAD}"),
        format!("{JSON}, v: yes,}}"),
    ];
    let utf16 = |bytes: fn(u16) -> [u8; 2]| format!("\u{feff}{}", texts[0]).encode_utf16().flat_map(bytes).collect();
    let encoded = [utf16(u16::to_le_bytes), utf16(u16::to_be_bytes)];
    let bodies = bodies.map(|body| format!("{HEAD}{body}"));
    bodies.into_iter().chain([several]).chain(texts).map(String::into_bytes).chain(encoded).collect()
}

#[tokio::test]
async fn files_are_read_or_refused_as_kubectl_does() {
    let kubectl = Tool::Kubernetes.program("kubectl").await.unwrap();
    let home = tempfile::tempdir().unwrap();
    let mut differences = Vec::new();
    for bytes in files() {
        std::fs::write(home.path().join("file"), &bytes).unwrap();
        let mut command = Command::new(&kubectl);
        // Removing an annotation that is not there prints each object as it was read, with no server.
        command.args(["annotate", "--local", "-f", "file", "-o", "json", "absent-"]);
        let ran = run(command.env_clear().env("HOME", home.path()).current_dir(home.path()), "").await;
        let objects = serde_json::Deserializer::from_str(&ran.out).into_iter::<Value>().map(|object| {
            let mut object = object.unwrap();
            object["metadata"].as_object_mut().unwrap().shift_remove("annotations");
            object
        });
        let theirs: Option<Vec<_>> = (ran.code == Some(0)).then(|| objects.collect());
        let ours = read(&[File { name: "file", bytes: &bytes }]);
        let ours = ours.map(|(manifests, _)| manifests.into_iter().map(|it| it.value).collect::<Vec<_>>());
        if ours.as_ref().ok() != theirs.as_ref() {
            differences.push(format!("{}\n{ours:?}\n{theirs:?} {}", String::from_utf8_lossy(&bytes), ran.err));
        }
    }
    assert!(differences.is_empty(), "{}", differences.join("\n\n"));
}
