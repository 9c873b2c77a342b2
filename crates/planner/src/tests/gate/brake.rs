use super::*;

fn established(clusters: &[&str], spec: Value) -> Sim {
    let mut sim = running(clusters, spec);
    sim.wait(600);
    sim
}

#[test]
fn a_deletion_draws_once_however_its_copies_go() {
    let mut sim = established(&[], json!({}));
    sim.set_paused(cluster("a"), true).delete(&deployment("web", 2)).restart(0).set_braking(true);
    assert_eq!(sim.set_paused(cluster("a"), false).settle().images(), "- - - -");
    assert_eq!(sim.draws, 1);
}

#[test]
fn young_replaced_orphaned_and_redivided_copies_do_not_draw() {
    assert_eq!(running(&[], json!({})).wait(599).delete(&deployment("web", 2)).draws, 0);
    assert_eq!(established(&["a", "b"], json!({})).apply(placement("p", &["c", "d"], json!({}))).draws, 0);
    assert_eq!(established(&[], json!({"prune": "Orphan"})).delete(&deployment("web", 2)).draws, 0);
    assert_eq!(established(&[], weights(&[])).apply(deployment("web", 1)).draws, 0);
}

#[test]
fn a_held_removal_waits_for_a_later_confirmation_even_once_the_brake_is_off() {
    let mut sim = established(&[], json!({}));
    let since = sim.confirm().wait(1).set_braking(true).delete(&deployment("web", 2)).now;
    assert_eq!(sim.set_braking(false).wait(9999).restart(0).images(), "1 1 1 1");
    assert_eq!(sim.hold("a"), Some(Hold::Brake(since)));
    assert_eq!((&*sim.confirm().settle().images(), sim.draws), ("- - - -", 0));
}

#[test]
fn one_newcomer_replaces_only_one_of_many() {
    let mut sim = established(&["a", "b", "c"], json!({}));
    assert_eq!(sim.set_braking(true).apply(placement("p", &["d"], json!({}))).restart(0).images(), "- 1 1 1");
    assert_eq!(sim.wait(1).confirm().settle().images(), "- - - 1");
}

#[test]
fn a_held_removal_is_called_off_when_the_copy_is_wanted_again() {
    let mut sim = established(&[], json!({}));
    let writes = sim.set_braking(true).delete(&deployment("web", 2)).writes();
    assert!(sim.apply(deployment("web", 2)).web().holds.is_empty());
    assert_eq!(sim.confirm().settle().writes(), writes);
}

#[test]
fn a_protected_object_always_waits() {
    let protected = deployment("web", 2).labelled("resourcetemplate.karmada.io/deletion-protected", "Always");
    let mut sim = running(&["a"], json!({}));
    assert_eq!(sim.apply(protected.clone()).delete(&protected).images(), "1 - - -");
    assert_eq!(sim.confirm().settle().images(), "- - - -");
}

#[test]
fn a_member_that_leaves_a_set_draws_once() {
    let select = json!([{"kind": "ConfigMap"}]);
    let spec = json!({"unit": "Set", "claim": "Shared", "select": select, "release": {"deselected": "Remove"}});
    let (set, [one, two, three]) =
        (placement("p", &[], spec), ["one", "two", "three"].map(|name| config_map(name, "1")));
    let mut sim = Sim::new(&["a", "b"]);
    sim.put(one.clone()).put(two.clone()).put(three).apply(set.clone()).wait(600);
    assert_eq!((&*sim.delete(&one).spread_of(&one.key()), sim.draws), ("", 1));
    assert_eq!(sim.set_braking(true).delete(&two).restart(0).spread_of(&two.key()), "a:1 b:1");
    let act = sim.act();
    sim.operate(Scope::Workload(set.key()), |operations| operations.confirmed = Some(act));
    assert_eq!((&*sim.settle().spread_of(&two.key()), sim.draws), ("", 1));
}
