//! Beam's Job and Artifact Staging services.

use std::future::ready;

use beam_model_rs::job_management::artifact_staging_service_server::ArtifactStagingService;
use beam_model_rs::job_management::job_service_server::JobService;
use beam_model_rs::job_management::*;
use beam_model_rs::pipeline::ApiServiceDescriptor;
use futures::{StreamExt, TryStreamExt, stream};
use tonic::{Request, Response, Streaming};

use super::messages::Messages;
use super::{Reply, ReplyStream, Services};
use crate::artifacts;
use crate::error::Error;

#[tonic::async_trait]
impl JobService for Services {
    async fn prepare(&self, request: Request<PrepareJobRequest>) -> Reply<PrepareJobResponse> {
        let id = self.jobs.prepare(request.into_inner()).await?;
        Ok(Response::new(PrepareJobResponse {
            artifact_staging_endpoint: Some(ApiServiceDescriptor {
                url: self.endpoint.clone(),
                authentication: None,
            }),
            staging_session_token: id.clone(),
            preparation_id: id,
        }))
    }

    async fn run(&self, request: Request<RunJobRequest>) -> Reply<RunJobResponse> {
        let job_id = request.into_inner().preparation_id;
        self.jobs.run(&job_id).await?;
        Ok(Response::new(RunJobResponse { job_id }))
    }

    async fn get_jobs(&self, _: Request<GetJobsRequest>) -> Reply<GetJobsResponse> {
        Ok(Response::new(GetJobsResponse {
            job_info: self.jobs.infos().await?,
        }))
    }

    async fn get_state(&self, request: Request<GetJobStateRequest>) -> Reply<JobStateEvent> {
        let record = self.jobs.record(&request.get_ref().job_id).await?;
        Ok(Response::new(record.latest().into()))
    }

    async fn get_pipeline(
        &self,
        request: Request<GetJobPipelineRequest>,
    ) -> Reply<GetJobPipelineResponse> {
        let pipeline = Some(self.jobs.pipeline(&request.get_ref().job_id).await?);
        Ok(Response::new(GetJobPipelineResponse { pipeline }))
    }

    async fn cancel(&self, request: Request<CancelJobRequest>) -> Reply<CancelJobResponse> {
        let state = self.jobs.cancel(&request.get_ref().job_id).await?.into();
        Ok(Response::new(CancelJobResponse { state }))
    }

    async fn drain(&self, request: Request<DrainJobRequest>) -> Reply<DrainJobResponse> {
        let state = self.jobs.drain(&request.get_ref().job_id).await?.into();
        Ok(Response::new(DrainJobResponse { state }))
    }

    type GetStateStreamStream = ReplyStream<JobStateEvent>;

    async fn get_state_stream(
        &self,
        request: Request<GetJobStateRequest>,
    ) -> Reply<Self::GetStateStreamStream> {
        let states = self.jobs.feed(&request.get_ref().job_id).await?.states();
        Ok(Response::new(
            states.map(|change| Ok(change.into())).boxed(),
        ))
    }

    type GetMessageStreamStream = ReplyStream<JobMessagesResponse>;

    async fn get_message_stream(
        &self,
        request: Request<JobMessagesRequest>,
    ) -> Reply<Self::GetMessageStreamStream> {
        let job_id = request.into_inner().job_id;
        let events = self.jobs.feed(&job_id).await?.events(true);
        let mut messages = Messages::new(job_id);
        let responses = events.try_filter_map(move |event| ready(Ok(messages.translate(event))));
        Ok(Response::new(responses.err_into().boxed()))
    }

    async fn get_job_metrics(
        &self,
        request: Request<GetJobMetricsRequest>,
    ) -> Reply<GetJobMetricsResponse> {
        let metrics = Some(self.jobs.metrics(&request.get_ref().job_id).await?);
        Ok(Response::new(GetJobMetricsResponse { metrics }))
    }

    async fn describe_pipeline_options(
        &self,
        _: Request<DescribePipelineOptionsRequest>,
    ) -> Reply<DescribePipelineOptionsResponse> {
        let options = vec![PipelineOptionDescriptor {
            name: "job_name".into(),
            r#type: pipeline_option_type::Enum::String.into(),
            description: "The name by which the flare command shows and finds the job.".into(),
            default_value: String::new(),
            group: "FlareDB".into(),
        }];
        Ok(Response::new(DescribePipelineOptionsResponse { options }))
    }
}

#[tonic::async_trait]
impl ArtifactStagingService for Services {
    type ReverseArtifactRetrievalServiceStream = ReplyStream<ArtifactRequestWrapper>;

    async fn reverse_artifact_retrieval_service(
        &self,
        request: Request<Streaming<ArtifactResponseWrapper>>,
    ) -> Reply<Self::ReverseArtifactRetrievalServiceStream> {
        let (mut client, requests) = artifacts::Client::new(request.into_inner());
        let jobs = self.jobs.clone();
        let staging = tokio::spawn(async move { jobs.stage(&mut client).await });
        // Clients run the job as soon as this stream closes, so it closes only when all is staged.
        let failure = stream::once(staging).filter_map(|staged| {
            let error = staged.map_err(Error::from).flatten().err();
            ready(error.map(|error| Err(error.into())))
        });
        Ok(Response::new(requests.map(Ok).chain(failure).boxed()))
    }
}
