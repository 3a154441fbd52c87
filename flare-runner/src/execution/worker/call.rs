//! Asks a worker what only its SDK knows about windows: how they merge, and how they map.

use std::sync::Arc;

use beam_model_rs::fn_execution::{
    ProcessBundleDescriptor, StateKey, state_request, state_response,
};
use beam_model_rs::pipeline::ApiServiceDescriptor;
use flare_coders::wire::{put_bytes, read_bytes, read_iterable};
use flare_coders::{BlockBuilder, Coder, CoderError, ElementCoder, Row, Scanner};
use flare_engine::{MAX_ATTEMPTS, Window};
use flare_fnapi::{BundleSpec, Pool, StateHandler, Worker, WorkerError};
use flare_graph::WorkerStage;

use crate::execution::error::BundleError;
use crate::execution::windowing::{decode_window, encode_window};

/// The index of a key, the windows of it that merge, and what they become.
pub type Merged = (usize, Vec<Window>, Window);

pub struct Call {
    pool: Arc<Pool>,
    descriptor: Arc<ProcessBundleDescriptor>,
    source_id: String,
}

impl Call {
    pub fn new(stage: &WorkerStage, pool: Arc<Pool>, endpoint: &ApiServiceDescriptor) -> Self {
        Self {
            pool,
            descriptor: Arc::new(stage.descriptor(endpoint)),
            source_id: stage.source_id.clone(),
        }
    }

    /// The side window of each of `windows`.
    pub async fn map_windows(
        &self,
        windows: &[Window],
        side: &Coder,
    ) -> Result<Vec<Window>, BundleError> {
        let answers = self.ask(windows, encode_window, side.clone()).await?;
        let answers = answers
            .iter()
            .map(|answer| Ok(decode_window(side, answer)?));
        answers.collect()
    }

    /// Takes all the windows of each of some keys.
    pub async fn merge_windows(
        &self,
        keys: &[Vec<Window>],
        coder: &Coder,
    ) -> Result<Vec<Merged>, BundleError> {
        let list = |item| Coder::Iterable(Box::new(item));
        let pair = |first, second| Coder::Kv(Box::new(first), Box::new(second));
        let windows = || list(coder.clone());
        let answer_coder = pair(windows(), list(pair(coder.clone(), windows())));
        let encode = |windows: &Vec<Window>, out: &mut Vec<u8>| {
            out.extend_from_slice(&(windows.len() as i32).to_be_bytes());
            windows.iter().for_each(|window| encode_window(window, out));
        };

        let mut merges = Vec::new();
        for (index, answer) in self
            .ask(keys, encode, answer_coder)
            .await?
            .iter()
            .enumerate()
        {
            let mut answer = &answer[..];
            let _unmerged = read_windows(&mut answer, coder)?;
            read_iterable(&mut answer, |merge| {
                let result = read_window(merge, coder)?;
                merges.push((index, read_windows(merge, coder)?, result));
                Ok(())
            })?;
        }
        Ok(merges)
    }

    /// Sends each question under its index, and returns the answers in the same order.
    async fn ask<Question>(
        &self,
        questions: &[Question],
        encode: impl Fn(&Question, &mut Vec<u8>),
        answer_coder: Coder,
    ) -> Result<Vec<Vec<u8>>, BundleError> {
        if questions.is_empty() {
            return Ok(Vec::new());
        }
        let mut builder = BlockBuilder::default();
        let (mut key, mut value) = (Vec::new(), Vec::new());
        for (index, question) in questions.iter().enumerate() {
            key.clear();
            put_bytes(&mut key, &index.to_be_bytes());
            value.clear();
            encode(question, &mut value);
            builder.push(Row::global(&key, &value))?;
        }
        let mut request = Vec::new();
        builder.finish().encode_into(&mut request);

        let mut scanner = Scanner::new(ElementCoder {
            value: Coder::Kv(Box::new(Coder::Bytes), Box::new(answer_coder)),
            window: Coder::GlobalWindow,
        });
        let mut blocks = Vec::new();
        scanner.push(
            &self.exchange_with_retries(request.into()).await?,
            &mut blocks,
        )?;
        blocks.extend(scanner.finish()?);
        let mut answers = vec![None; questions.len()];
        for mut row in blocks.iter().flat_map(|block| block.rows()) {
            let index = read_bytes(&mut row.key)?
                .try_into()
                .map(usize::from_be_bytes);
            if let Some(answer) = index.ok().and_then(|index| answers.get_mut(index)) {
                *answer = Some(row.value.to_vec());
            }
        }
        let answers: Option<_> = answers.into_iter().collect();
        answers
            .ok_or_else(|| BundleError::Protocol("a question about windows got no answer".into()))
    }

    async fn exchange_with_retries(&self, request: bytes::Bytes) -> Result<Vec<u8>, BundleError> {
        let mut cause = String::new();
        for _ in 0..MAX_ATTEMPTS {
            let worker = self.pool.worker(0).await?;
            cause = match self.exchange(&worker, request.clone()).await {
                Ok(answer) => return Ok(answer),
                Err(WorkerError::Disconnected) => self.pool.describe_loss(&worker).await,
                Err(error) => error.to_string(),
            };
        }
        Err(BundleError::Call(cause))
    }

    async fn exchange(
        &self,
        worker: &Arc<Worker>,
        request: bytes::Bytes,
    ) -> Result<Vec<u8>, WorkerError> {
        let spec = BundleSpec {
            descriptor: self.descriptor.clone(),
            cache_tokens: Vec::new(),
            state: Arc::new(NoState),
        };
        let mut bundle = worker.start_bundle(spec).await?;
        let send = async {
            bundle.input.send(&self.source_id, request).await?;
            bundle.input.finish(&self.source_id).await
        };
        let receive = async {
            let mut answer = Vec::new();
            while let Some(chunk) = bundle.output.next().await {
                answer.extend_from_slice(&chunk?.1);
            }
            Ok(answer)
        };
        let (response, sent, answer) = tokio::join!(bundle.response, send, receive);
        response.and(sent).and(answer)
    }
}

fn read_window(input: &mut &[u8], coder: &Coder) -> Result<Window, CoderError> {
    let (window, rest) = input.split_at(coder.encoded_len(input)?);
    *input = rest;
    decode_window(coder, window)
}

fn read_windows(input: &mut &[u8], coder: &Coder) -> Result<Vec<Window>, CoderError> {
    let mut windows = Vec::new();
    read_iterable(input, |item| {
        windows.push(read_window(item, coder)?);
        Ok(())
    })?;
    Ok(windows)
}

struct NoState;

impl StateHandler for NoState {
    fn handle(
        &self,
        _: &StateKey,
        _: state_request::Request,
    ) -> Result<state_response::Response, String> {
        Err("a call about windows has no state".into())
    }
}
