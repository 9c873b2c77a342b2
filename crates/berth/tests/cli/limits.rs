//! Input past each limit, in the command line and in the `api` service. Times are CPU times, which load does not change.

use std::{fs, time::Duration};

use berth_model::manifest::{APPLY_BYTES, APPLY_OBJECTS, OBJECT_BYTES};
use berth_proto::v1;
use berth_sandbox::{Fleet, Options};
use tokio::process::Command;

use crate::{BERTH, config_map, run};

const MEMORY: u64 = 1 << 30;
const IS_OPTIMIZED: bool = !cfg!(debug_assertions);
const SECOND: Duration = Duration::from_secs(if IS_OPTIMIZED { 1 } else { 30 });

struct Case {
    name: &'static str,
    text: fn() -> String,
    limit: &'static str,
    time: Duration,
}

fn bomb() -> String {
    let laughs: String = (1..12).map(|n| format!("a{n}: &a{n} [{}]\n", format!("*a{}, ", n - 1).repeat(9))).collect();
    format!("a0: &a0 x\n{laughs}")
}

fn dense() -> String {
    format!("---\na: [{}]\n", "{a: 0},".repeat(300_000)).repeat(100)
}

fn holding(bytes: usize) -> String {
    format!("{}data: {{a: {}}}\n", config_map("a"), "x".repeat(bytes))
}

fn cases() -> Vec<Case> {
    let case = |name, text, limit| Case { name, text, limit, time: SECOND };
    let mut cases = vec![
        case("a large object", || holding(OBJECT_BYTES), "3 MiB"),
        case("many objects", || (0..=APPLY_OBJECTS).map(|n| config_map(&format!("c{n}"))).collect(), "20,000 objects"),
        case("a large apply", || "#".repeat(APPLY_BYTES + 1), "256 MiB"),
        case("deep YAML", || "- ".repeat(1 << 20), "128 levels"),
        case("deep JSON", || "{\"a\":".repeat(1 << 20), "128 levels"),
        case("an alias bomb", bomb, "aliases expand past"),
    ];
    // Much must be read before these pass their limits, which takes a debug build minutes.
    if IS_OPTIMIZED || std::env::var_os("BERTH_LARGEST").is_some() {
        cases.extend([
            case("a huge object", || holding(APPLY_BYTES - 100), "3 MiB"),
            case("a padded alias bomb", || bomb() + &"#".repeat(APPLY_BYTES - 1000), "aliases expand past"),
            case("an alias bomb before dense objects", || bomb() + &dense(), "aliases expand past"),
            Case { name: "dense objects", text: dense, limit: "5,000,000 keys", time: 5 * SECOND },
        ]);
    }
    cases
}

/// The sum of the last line of what a shell's `times` prints, such as `0m1.5s 0m0.1s`.
fn children_time(printed: &str) -> Duration {
    let time = |word: &str| {
        let (minutes, seconds) = word.trim_end_matches('s').split_once('m').unwrap();
        Duration::from_secs_f64(60.0 * minutes.parse::<f64>().unwrap() + seconds.parse::<f64>().unwrap())
    };
    printed.lines().last().unwrap().split(' ').map(time).sum()
}

#[tokio::test]
async fn the_command_line_refuses_input_past_each_limit_under_a_memory_cap() {
    let file = tempfile::NamedTempFile::new().unwrap();
    let capped = format!(r#"ulimit -d {} || exit; "$@"; code=$?; times; exit $code"#, MEMORY >> 10);
    for Case { name, text, limit, time } in cases() {
        fs::write(&file, text()).unwrap();
        let mut shell = Command::new("sh");
        shell.args(["-c", &capped, "sh", BERTH, "validate", "-f"]).arg(file.path());
        let used = children_time(&run(&mut shell, "").await.fails_with(limit).out);
        println!("validate, {name}: {used:.2?}");
        assert!(used < time, "{name} took {used:?}");
    }
}

#[tokio::test(flavor = "multi_thread")]
async fn the_api_refuses_input_past_each_limit_within_the_memory_cap() {
    let fleet = Fleet::start(Options { members: 0, hub: false, ..Options::new(BERTH) }).await.unwrap();
    let connection = fleet.admin();
    let (mut client, api) = (connection.unwrap().berth(), fleet.process("api"));
    for Case { name, text, limit, time } in cases() {
        let files = vec![v1::File::text("f", text())];
        let before = api.cpu_time().unwrap();
        let refusal = client.apply(v1::ApplyRequest { files, ..Default::default() }).await.unwrap_err();
        let (used, peak) = (api.cpu_time().unwrap() - before, api.peak_memory().unwrap());
        println!("api, {name}: {used:.2?}, at most {} MiB so far", peak >> 20);
        assert!(refusal.code() == tonic::Code::InvalidArgument && refusal.message().contains(limit), "{refusal}");
        assert!(used < time && peak < MEMORY, "{name} took {used:?} and {peak} bytes");
    }
    run(fleet.command().unwrap().args(["apply", "-f", "-"]), &bomb()).await.fails_with("aliases expand past");
    assert!(client.list(v1::ListRequest::default()).await.unwrap().into_inner().objects.is_empty());
    assert_eq!(api.crashes(), 0);
}
