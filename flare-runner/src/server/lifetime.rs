//! When a server stops: on request or, if it is embedded, soon after its last user has left.

use std::collections::HashMap;
use std::sync::Arc;
use std::time::Duration;

use tokio::sync::watch;
use tokio_util::sync::CancellationToken;

use crate::data_dir::DataDir;
use crate::error::{Error, Result};

/// Long enough for a script's next command to find the server still there.
const LINGER: Duration = Duration::from_millis(1500);
/// A program that has just ended may not have been seen to leave yet.
const DEPARTURE: Duration = Duration::from_secs(1);

#[derive(Clone)]
pub struct Lifetime(Arc<Shared>);

struct Shared {
    dir: DataDir,
    embedded: bool,
    stopping: CancellationToken,
    /// Stopping begins under this lock, so no lease is granted by a server that found itself idle.
    users: watch::Sender<HashMap<String, CancellationToken>>,
}

/// Keeps an embedded server alive. Dropping it cancels the jobs submitted under its id.
pub struct Hold {
    lifetime: Lifetime,
    id: String,
}

impl Lifetime {
    pub fn new(dir: DataDir, embedded: bool) -> Self {
        let (stopping, users) = Default::default();
        Self(Arc::new(Shared {
            dir,
            embedded,
            stopping,
            users,
        }))
    }

    pub fn is_embedded(&self) -> bool {
        self.0.embedded
    }

    pub fn hold(&self) -> Hold {
        let id = uuid::Uuid::new_v4().simple().to_string();
        let token = self.0.stopping.child_token();
        self.0
            .users
            .send_modify(|users| drop(users.insert(id.clone(), token)));
        Hold {
            lifetime: self.clone(),
            id,
        }
    }

    /// A hold for a client, who must look for another server if this one is stopping.
    pub fn lease(&self) -> Result<Hold> {
        let hold = self.hold();
        if self.is_stopping() {
            Err(Error::Stopping)
        } else {
            Ok(hold)
        }
    }

    /// A job's owner, as a token that fires when the lease ends or the server stops.
    pub fn owner(&self, lease: Option<&str>) -> Result<CancellationToken> {
        if self.is_stopping() {
            return Err(Error::Stopping);
        }
        let Some(lease) = lease else {
            return Ok(self.0.stopping.clone());
        };
        let token = self.0.users.borrow().get(lease).cloned();
        token.ok_or_else(|| Error::Refused("the program's lease on this server has ended".into()))
    }

    pub fn stop(&self) {
        self.stop_if(|_| true);
    }

    /// Stops an embedded server that nobody is using. Returns whether the server is stopping.
    pub async fn make_way(&self) -> bool {
        let mut users = self.0.users.subscribe();
        let _ = tokio::time::timeout(DEPARTURE, users.wait_for(HashMap::is_empty)).await;
        self.stop_if_idle()
    }

    fn stop_if_idle(&self) -> bool {
        self.stop_if(|users| self.0.embedded && users == 0);
        self.is_stopping()
    }

    fn stop_if(&self, condition: impl FnOnce(usize) -> bool) {
        self.0.users.send_if_modified(|users| {
            if !self.is_stopping() && condition(users.len()) {
                if let Err(error) = self.0.dir.withdraw_announcement() {
                    tracing::warn!("cannot withdraw the server's announcement: {error}");
                }
                self.0.stopping.cancel();
            }
            false
        });
    }

    pub fn is_stopping(&self) -> bool {
        self.0.stopping.is_cancelled()
    }

    pub async fn stopping(&self) {
        self.0.stopping.cancelled().await;
    }

    /// Stops an embedded server once it has had no user for a moment.
    pub async fn stop_when_deserted(&self) {
        let mut users = self.0.users.subscribe();
        while users.wait_for(HashMap::is_empty).await.is_ok() {
            if tokio::time::timeout(LINGER, users.changed()).await.is_err() && self.stop_if_idle() {
                return;
            }
        }
    }
}

impl Hold {
    pub fn id(&self) -> &str {
        &self.id
    }
}

impl Drop for Hold {
    fn drop(&mut self) {
        self.lifetime.0.users.send_modify(|users| {
            if let Some(jobs) = users.remove(&self.id) {
                jobs.cancel();
            }
        });
    }
}
