//! Lists the jobs of any Beam job service: `cargo run --example list_jobs -- localhost:8099`.

use beam_model_rs::job_management::GetJobsRequest;
use beam_model_rs::job_management::job_service_client::JobServiceClient;

#[tokio::main]
async fn main() -> Result<(), Box<dyn std::error::Error>> {
    let endpoint = std::env::args()
        .nth(1)
        .ok_or("usage: list_jobs HOST:PORT")?;
    let mut client = JobServiceClient::connect(format!("http://{endpoint}")).await?;
    for job in client
        .get_jobs(GetJobsRequest {})
        .await?
        .into_inner()
        .job_info
    {
        println!(
            "{}\t{}\t{}",
            job.job_id,
            job.state().as_str_name(),
            job.job_name
        );
    }
    Ok(())
}
