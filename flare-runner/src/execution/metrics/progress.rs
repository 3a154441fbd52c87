//! How far a running bundle has got, read from its metrics.

use beam_model_rs::{
    pipeline::MonitoringInfo,
    urns::{
        monitoring_info::monitoring_info_labels::{PCOLLECTION, TRANSFORM},
        monitoring_info_specs::{
            DATA_CHANNEL_READ_INDEX, ELEMENT_COUNT, WORK_COMPLETED, WORK_REMAINING,
        },
    },
};
use flare_graph::WorkerStage;

use super::{
    payload::{Field, read_items},
    set::label,
};

#[derive(Clone, Copy, Debug, Default, PartialEq)]
pub struct Progress {
    /// The input element that the stage's source is on, from 0. It may be -1 before the first.
    pub read_index: Option<i64>,
    /// Of the splittable transform's current element, in its own unit. Go reports none.
    pub work_completed: Option<f64>,
    pub work_remaining: Option<f64>,
    /// How many elements the splittable transform has emitted.
    pub splittable_outputs: u64,
}

pub fn progress(infos: &[MonitoringInfo], stage: &WorkerStage) -> Progress {
    let payload = |urn: &str, label_name: &str, id: &str| {
        let matches =
            |info: &&MonitoringInfo| info.urn == urn && label(info, label_name) == Some(id);
        infos.iter().find(matches).map(|info| &info.payload[..])
    };
    let count = |urn, label_name, id| i64::read(&mut payload(urn, label_name, id)?);
    let splittable = stage.splittable.as_ref();
    let work = |urn| {
        let parts = read_items::<f64>(&mut payload(urn, TRANSFORM, &splittable?.transform_id)?)?;
        parts
            .into_iter()
            .reduce(|a, b| a + b)
            .filter(|work| work.is_finite())
    };
    let outputs = splittable
        .iter()
        .flat_map(|splittable| &splittable.output_pcollections);
    Progress {
        read_index: count(DATA_CHANNEL_READ_INDEX, TRANSFORM, &stage.source_id),
        work_completed: work(WORK_COMPLETED),
        work_remaining: work(WORK_REMAINING),
        splittable_outputs: outputs
            .filter_map(|id| u64::try_from(count(ELEMENT_COUNT, PCOLLECTION, id)?).ok())
            .fold(0, u64::saturating_add),
    }
}
