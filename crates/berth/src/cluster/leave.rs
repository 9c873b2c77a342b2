//! `berth cluster leave`. Nothing that runs on the member is deleted.

use anyhow::{Result, bail};
use berth_model::ObjectKey;
use berth_proto::{key_of, v1};

use super::member::{Access, Account};
use crate::{
    server::Server,
    terminal::{note, say},
    view::{reference, type_name},
};

#[derive(clap::Args)]
#[command(after_help = "With --context or --kubeconfig, Berth's account on the member is removed too.")]
pub struct Args {
    /// The cluster's name in the fleet
    name: String,
    #[command(flatten)]
    access: Access,
}

pub async fn run(Args { name, access }: Args, server: &Server) -> Result<()> {
    let key = ObjectKey::of_cluster(&name);
    let cluster = server.get(&key).await?.and_then(|answer| answer.object);
    let account = if access.is_given() { find_account(&access, &name).await? } else { None };
    // Once the cluster is gone, so is the record of its copies.
    let copies = server.list(v1::Filter { cluster: name.clone(), ..v1::Filter::default() }, true).await?;

    match &cluster {
        Some(cluster) if cluster.source() == v1::Source::Hub => {
            list_copies(&format!("Would be left on {name}:"), &copies)?;
            bail!(
                "{key} is kept on the hub, so nothing was changed. Delete it there with `kubectl delete {}`, then run \
                 this command again to remove its credentials",
                reference(&key)
            );
        }
        Some(_) => {
            server.client().delete(v1::DeleteRequest { keys: vec![(&key).into()], ignore_not_found: true }).await?;
        }
        None => note(format_args!("warning: the fleet has no cluster named {name:?}")),
    }
    let was_member = cluster.is_some();
    server.client().set_credentials(v1::SetCredentialsRequest { cluster: name.clone(), ..<_>::default() }).await?;
    let removal = match &account {
        Some(account) => account.remove().await,
        None => Ok(()),
    };

    if was_member {
        say(format_args!("{} {name:?} deleted", type_name(&key)))?;
    }
    say(format_args!("{} credentials removed", reference(&key)))?;
    list_copies(&format!("Left on {name}, and no longer managed:"), &copies)?;
    removal?;
    match account {
        Some(_) => say("ServiceAccount berth-system/berth and its ClusterRoleBinding removed from the member"),
        None if access.is_given() => Ok(()),
        None => {
            say("Berth's ServiceAccount stays on the member; run this again with --context to remove it. If it has an \
             agent, remove that with `kubectl delete namespace/berth-agent clusterrolebinding/berth-agent`")
        }
    }
}

/// The account to remove. A member that is gone for good has none, and must not stop the rest.
async fn find_account(access: &Access, name: &str) -> Result<Option<Account>> {
    let member = access.read().await?;
    let lookup = async {
        let account = member.connect()?;
        anyhow::Ok((account.joined_as().await?, account))
    };
    match lookup.await {
        Ok((Some(joined), account)) if joined == name => return Ok(Some(account)),
        Ok((Some(other), _)) => {
            bail!("the context {:?} leads to {other:?}, not to {name:?}, so nothing was changed", member.context)
        }
        Ok((None, _)) => note(format_args!("warning: the context {:?} has no account of Berth's", member.context)),
        Err(error) => note(format_args!("warning: Berth's account stays on the member: {error:#}")),
    }
    Ok(None)
}

fn list_copies(title: &str, copies: &[v1::Object]) -> Result<()> {
    if !copies.is_empty() {
        say(title)?;
    }
    copies.iter().try_for_each(|copy| say(format_args!("  {}", key_of(copy.key.as_ref())?)))
}
