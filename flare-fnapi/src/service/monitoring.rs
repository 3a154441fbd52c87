//! Turning the abbreviated metrics that workers send into whole ones.

use std::collections::{BTreeMap, HashMap};

use beam_model_rs::{
    fn_execution::{
        MonitoringInfosMetadataRequest, instruction_request::Request,
        instruction_response::Response,
    },
    pipeline::MonitoringInfo,
    urns::monitoring_info_type_urns::PROGRESS_TYPE,
};
use bytes::Bytes;
use parking_lot::Mutex;

use super::{Worker, WorkerError};

/// What each short id stands for. The ids last as long as one control connection.
pub(super) type ShortIds = Mutex<HashMap<String, MonitoringInfo>>;

impl Worker {
    /// The metrics of a response that holds full `infos`, `payloads` by short id, or both.
    pub(super) async fn full_infos(
        &self,
        infos: Vec<MonitoringInfo>,
        payloads: BTreeMap<String, Bytes>,
    ) -> Result<Vec<MonitoringInfo>, WorkerError> {
        if !infos.is_empty() {
            return Ok(infos);
        }
        let monitoring_info_id: Vec<String> = {
            let known = self.short_ids.lock();
            let ids = payloads.keys();
            ids.filter(|id| !known.contains_key(*id)).cloned().collect()
        };
        if !monitoring_info_id.is_empty() {
            let request = MonitoringInfosMetadataRequest { monitoring_info_id };
            let response = self.call(Request::MonitoringInfos(request)).await?;
            let Some(Response::MonitoringInfos(metadata)) = response else {
                return Err(WorkerError::UnexpectedResponse("metric metadata"));
            };
            self.short_ids.lock().extend(metadata.monitoring_info);
        }
        let known = self.short_ids.lock();
        let infos = payloads.into_iter().filter_map(|(id, payload)| {
            let info = known.get(&id)?.clone();
            Some(MonitoringInfo { payload, ..info })
        });
        Ok(infos.collect())
    }
}

/// The latest value of each of a bundle's metrics. Java leaves out of every response, the final one
/// included, the counts that have not changed since its last progress response.
#[derive(Default)]
pub(super) struct Readings(BTreeMap<MetricName, MonitoringInfo>);

type MetricName = (String, BTreeMap<String, String>);

impl Readings {
    pub(super) fn update(&mut self, infos: Vec<MonitoringInfo>) -> Vec<MonitoringInfo> {
        // Work figures describe the current element, so an old one would mislead.
        self.0.retain(|_, info| info.r#type != PROGRESS_TYPE);
        let named = |info: MonitoringInfo| ((info.urn.clone(), info.labels.clone()), info);
        self.0.extend(infos.into_iter().map(named));
        self.0.values().cloned().collect()
    }
}
