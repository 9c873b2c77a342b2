//! Applies a file of manifests, waits until its objects are ready, and prints where each runs.
//!
//!     cargo run -p berth-proto --example apply -- https://localhost:7443 ca.crt admin.token web.yaml

use std::{error::Error, fs, process::ExitCode};

use berth_proto::{Connection, v1};

#[tokio::main]
async fn main() -> ExitCode {
    let Err(error) = run().await else { return ExitCode::SUCCESS };
    match error.downcast_ref::<tonic::Status>() {
        Some(status) => eprintln!("{}", status.message()),
        None => eprintln!("{error}"),
    }
    ExitCode::FAILURE
}

async fn run() -> Result<(), Box<dyn Error>> {
    let arguments: Vec<String> = std::env::args().skip(1).collect();
    let [url, ca, token, path] = &arguments[..] else {
        return Err("usage: apply URL CA_FILE TOKEN_FILE MANIFESTS".into());
    };
    let mut client = Connection::new(url, &fs::read(ca)?, &fs::read_to_string(token)?)?.berth();

    let file = v1::File { name: path.clone(), content: Some(v1::file::Content::Data(fs::read(path)?.into())) };
    let applied = client.apply(v1::ApplyRequest { files: vec![file], ..Default::default() }).await?.into_inner();
    let keys: Vec<v1::Key> = applied.objects.into_iter().filter_map(|object| object.key).collect();
    client.wait(v1::WaitRequest { keys: keys.clone(), timeout_millis: 120_000, ..Default::default() }).await?;

    for key in keys {
        let found = client.get(v1::GetRequest { key: Some(key.clone()) }).await?.into_inner();
        for copy in found.object.and_then(|object| object.status).unwrap_or_default().copies {
            println!("{} {} is {} on {}", key.kind, key.name, copy.state, copy.cluster);
        }
    }
    Ok(())
}
