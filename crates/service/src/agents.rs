//! The tokens of pull agents. No token that a person names has a slash in its name.

use berth_model::SmolStr;

use crate::{Access, Caller, Token};

/// Of the token that a cluster's agent may trade, once, for its own.
pub fn join_token_name(cluster: &str) -> SmolStr {
    format!("join/{cluster}").into()
}

pub fn agent_token_name(cluster: &str) -> SmolStr {
    format!("agent/{cluster}").into()
}

impl Token {
    /// The cluster whose agent it is for.
    pub fn cluster(&self) -> Option<&str> {
        (self.role == Access::Agent).then_some(&self.subject)
    }
}

impl Caller {
    /// Whether it has a join token, which is good for nothing but the trade.
    pub fn is_joining(&self) -> bool {
        self.name == join_token_name(&self.subject)
    }
}
