use serde_json::json;

use super::*;

fn values(text: impl AsRef<[u8]>) -> Vec<Value> {
    let (manifests, _) = read(&[File { name: "f", bytes: text.as_ref() }]).unwrap();
    manifests.into_iter().map(|manifest| manifest.value).collect()
}

fn refusal(text: impl AsRef<[u8]>) -> String {
    read(&[File { name: "f", bytes: text.as_ref() }]).err().expect("a refusal")[0].to_string()
}

/// The line of a field of the last object.
fn line_of(text: &str, field: &str) -> u32 {
    let (manifests, sources) = read(&[File { name: "f", bytes: text.as_bytes() }]).unwrap();
    let mut fault = Fault::new(field, "");
    sources.locate([(&manifests.last().unwrap().origin, &mut fault)]);
    fault.line.unwrap()
}

#[test]
fn a_fault_gets_the_line_of_its_field_or_of_the_nearest_parent() {
    let text = "a: 1\n---\n# empty\n---\nspec:\n  list:\n  - x: 1\n  - x: 2\n    w: 3\n  map:\n    a.b/c: 1\n";
    assert_eq!(line_of(text, "spec.list[1].w"), 9);
    assert_eq!(line_of(text, "spec.list[1].absent"), 8);
    assert_eq!(line_of(text, "spec.map[a.b/c]"), 11);
    assert_eq!(line_of(text, "absent"), 5);
    assert_eq!(line_of(&text.replace('\n', "\r\n"), "spec.list[1].w"), 9);
}

#[test]
fn lines_are_found_inside_lists_and_json_streams() {
    assert_eq!(line_of("kind: List\nitems:\n- a: 1\n- b: 1\n  a: 2\n", "a"), 5);
    assert_eq!(line_of("kind: List\nitems:\n- a: 1\n- b: 1\n", ""), 4);
    assert_eq!(line_of("{\"a\": 1}\n\n{\n\t\"b\": 1,\n\t\"a\": 2\n}\n", "a"), 5);
    assert!(refusal("{\"a\": 1}\n{\"a\":\n [}\n").starts_with("f:3: "));
}

#[test]
fn a_syntax_error_repeats_nothing_of_the_text() {
    for line in ["a: \"hunter2", "a: *hunter2", "a: @hunter2", "a: hunter2: x", "a: !!int hunter2", "a: !h!unter2 x"] {
        let message = refusal(format!("kind: Secret\n{line}\n"));
        assert!(message.starts_with("f:2: ") && !message.contains("unter2") && !message.contains('@'), "{message}");
    }
}

#[test]
fn bytes_that_are_not_utf8_pass_in_a_comment_but_never_damage_a_value() {
    assert_eq!(values(b"# caf\xe9\na: 1"), [json!({"a": 1})]);
    assert!(refusal(b"a: 1\nb: caf\xe9").starts_with("f:2: holds bytes that are not UTF-8"));
}

#[test]
fn each_limit_is_refused_by_name() {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    assert!(refusal(format!("a0: &a0 x\n{laughs}")).contains("aliases expand past"));
    assert!(refusal("a: &a [*a]").contains("alias"));
    assert!(refusal(format!("a: {}", "x".repeat(OBJECT_BYTES))).contains("3 MiB"));
    assert!(refusal("a: 1\n---\n".repeat(APPLY_OBJECTS + 1)).contains("20,000 objects"));
    assert!(refusal(format!("kind: List\nitems: [{}]", "{},".repeat(APPLY_OBJECTS + 1))).contains("20,000 objects"));
    for deep in ["[".repeat(100_000), "- ".repeat(100_000), "{\"a\":".repeat(200) + "1" + &"}".repeat(200)] {
        let message = refusal(deep);
        assert!(message.contains("128 levels"), "{message}");
    }
}

#[test]
fn punctuation_that_suggests_too_many_values_changes_no_result() {
    let marks = format!("---\na: '{}'\n", ":".repeat(1 << 20)).repeat(3);
    assert_eq!(values(&marks).len(), 3);
    assert_eq!(values(format!("{marks}---\nb: [{}]", "1,".repeat(260_000)))[3]["b"].as_array().unwrap().len(), 260_000);
    assert!(refusal(format!("a: [}}\n{marks}")).starts_with("f:1: is not valid YAML"));
}

#[test]
fn a_list_may_be_larger_than_one_object() {
    let item = format!("- a: {}\n", "x".repeat(1 << 20));
    assert_eq!(values(format!("kind: List\nitems:\n{}", item.repeat(4))).len(), 4);
}

#[test]
fn the_deepest_object_can_be_read_back_from_a_cluster() {
    let nested = |levels| (0..levels).fold(json!(1), |inner, _| json!({"a": inner}));
    assert!(check_size(&nested(120)).is_ok() && check_size(&nested(121)).is_err());
    let listed = json!({"items": [{"metadata": {"managedFields": [{"fieldsV1": nested(121)}]}}]});
    assert!(serde_json::from_str::<Value>(&listed.to_string()).is_ok());
}

#[test]
fn no_mangled_text_panics() {
    let text = "a: &a {b: [1, \"é\", !!str x]}\n<<: *a\n---\nkind: List\nitems:\n- ? k\n  : |\n    t\n".as_bytes();
    for (at, byte) in (0..text.len()).flat_map(|at| b"\0\n\t :-[]{}&*!?'\"\xff".map(|byte| (at, byte))) {
        let mut bytes = text.to_vec();
        bytes[at] = byte;
        match read(&[File { name: "f", bytes: &bytes }]) {
            Ok((manifests, sources)) => {
                for manifest in &manifests {
                    let mut fault = Fault::new("a.b[1]", "");
                    sources.locate([(&manifest.origin, &mut fault)]);
                    assert!(fault.line.is_some());
                }
            }
            Err(faults) => assert!(faults[0].line.is_some()),
        }
    }
}
