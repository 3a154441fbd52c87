//! A set of metrics, each listed once under the name that the user knows it by.

use std::collections::{BTreeMap, btree_map::Entry};

use beam_model_rs::{
    pipeline::MonitoringInfo,
    urns::{
        monitoring_info::monitoring_info_labels::{NAME, NAMESPACE, PCOLLECTION, TRANSFORM},
        monitoring_info_specs::{
            DATA_CHANNEL_READ_INDEX, USER_SUM_INT64, WORK_COMPLETED, WORK_REMAINING,
        },
        monitoring_info_type_urns::SUM_INT64_TYPE,
    },
};
use flare_coders::wire::put_varint;
use flare_graph::{NodeKind, Plan};

use super::value::Value;

/// What tells one metric from another.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) struct MetricName {
    urn: String,
    labels: BTreeMap<String, String>,
}

impl MetricName {
    /// The metric with no type or value.
    pub(super) fn to_info(&self) -> MonitoringInfo {
        MonitoringInfo {
            urn: self.urn.clone(),
            labels: self.labels.clone(),
            ..MonitoringInfo::default()
        }
    }
}

#[derive(Clone, Debug, PartialEq)]
struct Metric {
    type_urn: String,
    value: Value,
}

/// The metrics of a bundle, or of many.
#[derive(Clone, Debug, Default, PartialEq)]
pub struct MetricSet(BTreeMap<MetricName, Metric>);

impl MetricSet {
    /// What one bundle's report adds to its job. Figures that only steer the bundle, those of the
    /// runner's own transforms, and malformed ones are left out.
    pub fn from_infos(infos: &[MonitoringInfo], plan: &Plan) -> Self {
        let counted_elsewhere = input_counted_elsewhere(infos, plan);
        let mut set = Self::default();
        for info in infos {
            let steers = [DATA_CHANNEL_READ_INDEX, WORK_COMPLETED, WORK_REMAINING];
            let repeats =
                counted_elsewhere.is_some() && label(info, PCOLLECTION) == counted_elsewhere;
            let step = match label(info, TRANSFORM) {
                // Python's client fails to filter by step if any metric lacks the label. Go's and
                // Java's take an empty one for none.
                None | Some("") => Some(""),
                Some(transform_id) => plan.step_name(transform_id),
            };
            if let Some(step) = step
                && !repeats
                && !steers.contains(&info.urn.as_str())
            {
                let mut info = info.clone();
                info.labels.insert(TRANSFORM.to_owned(), step.to_owned());
                set.add(info);
            }
        }
        set
    }

    /// Adds to a counter that the runner keeps for a step, in the namespace `flaredb`.
    pub fn count(&mut self, step: &str, name: &str, count: u64) {
        if count == 0 {
            return;
        }
        let labels = [(TRANSFORM, step), (NAMESPACE, "flaredb"), (NAME, name)];
        let mut payload = Vec::new();
        put_varint(&mut payload, count as i64);
        self.add(MonitoringInfo {
            urn: USER_SUM_INT64.to_owned(),
            r#type: SUM_INT64_TYPE.to_owned(),
            payload: payload.into(),
            labels: labels
                .map(|(label, value)| (label.into(), value.into()))
                .into(),
            ..MonitoringInfo::default()
        });
    }

    /// Folds in metrics that were reported later.
    pub fn merge(&mut self, later: &Self) {
        for (name, metric) in &later.0 {
            self.merge_metric(name, metric);
        }
    }

    /// Like [`merge`](Self::merge), and returns the metrics whose value it changed.
    pub(super) fn merge_changes(&mut self, later: &Self) -> Vec<MetricName> {
        let changed = later.0.iter().filter(|(name, metric)| {
            let before = self.0.get(name).cloned();
            before.as_ref() != Some(self.merge_metric(name, metric))
        });
        changed.map(|(name, _)| name.clone()).collect()
    }

    /// Folds in a metric under the labels that it has.
    pub(super) fn add(&mut self, info: MonitoringInfo) {
        let Some(value) = Value::decode(&info.r#type, &info.payload) else {
            return tracing::debug!(urn = info.urn, "ignoring a malformed metric");
        };
        let (urn, labels, type_urn) = (info.urn, info.labels, info.r#type);
        self.merge_metric(&MetricName { urn, labels }, &Metric { type_urn, value });
    }

    pub(super) fn info(&self, name: &MetricName) -> Option<MonitoringInfo> {
        let metric = self.0.get(name)?;
        Some(MonitoringInfo {
            r#type: metric.type_urn.clone(),
            payload: metric.value.encode(),
            ..name.to_info()
        })
    }

    pub(super) fn names(&self) -> impl Iterator<Item = &MetricName> {
        self.0.keys()
    }

    pub(super) fn infos(&self) -> Vec<MonitoringInfo> {
        self.names().filter_map(|name| self.info(name)).collect()
    }

    fn merge_metric(&mut self, name: &MetricName, later: &Metric) -> &Metric {
        match self.0.entry(name.clone()) {
            Entry::Vacant(entry) => entry.insert(later.clone()),
            Entry::Occupied(entry) => {
                let metric = entry.into_mut();
                metric.type_urn.clone_from(&later.type_urn);
                metric.value.merge(&later.value);
                metric
            }
        }
    }
}

pub(super) fn label<'a>(info: &'a MonitoringInfo, name: &str) -> Option<&'a str> {
    info.labels.get(name).map(String::as_str)
}

/// The id of the bundle's input PCollection, if another stage reports on it too.
///
/// Workers measure a PCollection in the stage that writes it and in each one that reads it. Only
/// the first of those in the plan counts.
fn input_counted_elsewhere<'a>(infos: &[MonitoringInfo], plan: &'a Plan) -> Option<&'a str> {
    let read_index = infos
        .iter()
        .find(|info| info.urn == DATA_CHANNEL_READ_INDEX)?;
    let source_id = label(read_index, TRANSFORM)?;
    let mut stages = plan.nodes.iter().filter_map(|node| match &node.kind {
        NodeKind::Worker(stage) => Some((node, stage)),
        _ => None,
    });
    let (reader, _) = stages
        .clone()
        .find(|(_, stage)| stage.source_id == source_id)?;
    let input = reader.inputs.first()?;
    let (first, _) =
        stages.find(|(node, _)| node.outputs.contains(input) || node.inputs.contains(input))?;
    (first.name != reader.name).then(|| plan.edges[input.0].pcollection_id.as_str())
}
