//! What a pod needs of a node.

use berth_model::{
    Fault, Operator, PodShape, Quantity, Requirement, Resources,
    rules::{TaintEffect, Toleration, TolerationOperator},
};
use serde::Deserialize;
use serde_json::Value;

use crate::pointer::Read;

const NODE_NAME: &str = "metadata.name";

/// A pod spec's requests as the Kubernetes scheduler counts them, with its node constraints.
pub fn pod_shape(spec: &Value) -> Result<PodShape, Fault> {
    let (requests, limits) = resources(spec)?;
    Ok(PodShape { requests, limits, node_terms: node_terms(spec)?, tolerations: tolerations(spec)? })
}

pub(crate) fn amounts(map: &Value) -> Result<Resources, Fault> {
    let amount = |(name, value): (&String, &Value)| match Quantity::deserialize(value) {
        Ok(amount) if amount.0 >= 0 => Ok((name.into(), amount)),
        Ok(_) => Err(Fault::new(name, "must not be negative")),
        Err(error) => Err(Fault::new(name, error.to_string())),
    };
    map.entries().filter(|(_, value)| !value.is_null()).map(amount).collect()
}

/// The requests and limits that a container or a pod states.
fn stated(holder: &Value) -> Result<(Resources, Resources), Fault> {
    let read = |side| amounts(&holder["resources"][side]).map_err(|fault| fault.under(side).under("resources"));
    Ok((read("requests")?, read("limits")?))
}

fn add(total: &mut Resources, more: &Resources) {
    for (name, amount) in more {
        total.entry(name.clone()).or_default().0 += amount.0;
    }
}

fn raise(peak: &mut Resources, to: Resources) {
    for (name, amount) in to {
        let entry = peak.entry(name).or_default();
        *entry = amount.max(*entry);
    }
}

/// The most that a pod's containers use at once, fed in the order in which they start.
#[derive(Default)]
struct Usage {
    running: Resources,
    peak: Resources,
}

impl Usage {
    fn start(&mut self, mut amounts: Resources, keeps_running: bool) {
        if keeps_running {
            add(&mut self.running, &amounts);
        } else {
            add(&mut amounts, &self.running);
            raise(&mut self.peak, amounts);
        }
    }

    fn most(mut self) -> Resources {
        raise(&mut self.running, self.peak);
        self.running
    }
}

fn resources(spec: &Value) -> Result<(Resources, Resources), Fault> {
    let (mut requested, mut limited) = (Usage::default(), Usage::default());
    for list in ["initContainers", "containers"] {
        for (index, container) in spec[list].items().iter().enumerate() {
            let (mut requests, limits) = stated(container).map_err(|fault| fault.under(&format!("{list}[{index}]")))?;
            default_to(&mut requests, &limits);
            let keeps_running = list == "containers" || container["restartPolicy"] == "Always";
            requested.start(requests, keeps_running);
            limited.start(limits, keeps_running);
        }
    }
    let (mut requests, mut limits) = (requested.most(), limited.most());

    let (pod_requests, pod_limits) = stated(spec)?;
    default_to(&mut requests, &pod_limits);
    requests.extend(pod_requests);
    limits.extend(pod_limits);

    let mut overhead = amounts(&spec["overhead"]).map_err(|fault| fault.under("overhead"))?;
    add(&mut requests, &overhead);
    requests.retain(|_, amount| amount.0 > 0);
    limits.retain(|_, amount| amount.0 > 0);
    // Overhead does not put a limit on what has none.
    overhead.retain(|name, _| limits.contains_key(name));
    add(&mut limits, &overhead);
    Ok((requests, limits))
}

fn default_to(requests: &mut Resources, limits: &Resources) {
    for (name, limit) in limits {
        requests.entry(name.clone()).or_insert(*limit);
    }
}

fn one_of(key: &str, value: Option<&str>) -> Requirement {
    Requirement { key: key.to_owned(), operator: Operator::In, values: value.into_iter().map(str::to_owned).collect() }
}

pub(crate) fn requirements(holder: &Value, list: &str) -> Result<Vec<Requirement>, Fault> {
    let read = |(index, test): (usize, &Value)| {
        let operator = Operator::deserialize(&test["operator"])
            .map_err(|error| Fault::new(format!("{list}[{index}].operator"), error.to_string()))?;
        let values = test["values"].items().iter().map(|value| value.text().to_owned()).collect();
        Ok(Requirement { key: test["key"].text().to_owned(), operator, values })
    };
    holder[list].items().iter().enumerate().map(read).collect()
}

fn node_terms(spec: &Value) -> Result<Vec<Vec<Requirement>>, Fault> {
    const REQUIRED: &str = "requiredDuringSchedulingIgnoredDuringExecution";

    let mut always: Vec<_> = spec["nodeSelector"].entries().map(|(key, value)| one_of(key, value.as_str())).collect();
    always.sort();
    if let Some(name) = spec["nodeName"].as_str().filter(|name| !name.is_empty()) {
        always.push(one_of(NODE_NAME, Some(name)));
    }
    let required = &spec["affinity"]["nodeAffinity"][REQUIRED];
    if required.is_null() {
        return Ok(if always.is_empty() { Vec::new() } else { vec![always] });
    }

    let mut terms = Vec::new();
    for (index, term) in required["nodeSelectorTerms"].items().iter().enumerate() {
        let locate =
            |fault: Fault| fault.under(&format!("affinity.nodeAffinity.{REQUIRED}.nodeSelectorTerms[{index}]"));
        let mut tests = requirements(term, "matchExpressions").map_err(locate)?;
        tests.extend(requirements(term, "matchFields").map_err(locate)?);
        // To Kubernetes an empty term matches no node.
        if !tests.is_empty() {
            tests.extend_from_slice(&always);
            terms.push(tests);
        }
    }
    if terms.is_empty() {
        terms.push(vec![one_of(NODE_NAME, None)]);
    }
    Ok(terms)
}

fn tolerations(spec: &Value) -> Result<Vec<Toleration>, Fault> {
    let mut tolerations = Vec::new();
    for (index, toleration) in spec["tolerations"].items().iter().enumerate() {
        let refuse = |field: &str, cause: &str| Fault::new(format!("tolerations[{index}].{field}"), cause);
        let effect = match toleration["effect"].text() {
            "" => None,
            "NoSchedule" => Some(TaintEffect::NoSchedule),
            "NoExecute" => Some(TaintEffect::NoExecute),
            "PreferNoSchedule" => continue,
            _ => return Err(refuse("effect", "must be NoSchedule, PreferNoSchedule or NoExecute")),
        };
        let operator = match toleration["operator"].text() {
            "" | "Equal" => TolerationOperator::Equal,
            "Exists" => TolerationOperator::Exists,
            _ => return Err(refuse("operator", "must be Equal or Exists")),
        };
        let seconds = &toleration["tolerationSeconds"];
        tolerations.push(Toleration {
            key: toleration["key"].text().into(),
            operator,
            value: toleration["value"].text().into(),
            effect,
            toleration_seconds: seconds.is_number().then(|| seconds.count()),
        });
    }
    tolerations.sort();
    tolerations.dedup();
    Ok(tolerations)
}
