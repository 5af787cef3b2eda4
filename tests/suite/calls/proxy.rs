//! A TCP proxy in front of a test's database, which breaks connections in the ways that networks do.

use std::sync::atomic::{AtomicUsize, Ordering};
use std::sync::{Arc, Mutex};

use reqwest::Url;
use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{TcpListener, TcpStream};
use tokio::sync::broadcast;
use tokio::task::{JoinHandle, JoinSet};

use crate::harness::Database;

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Mode {
    Forward,
    /// Closes each new connection at once.
    Down,
    /// Accepts each new connection, and never answers.
    Silent,
    /// Drops the next `COMMIT`, and closes its connection.
    CutBeforeCommit,
    /// Passes the next `COMMIT` on, drops its answer, and closes its connection.
    CutAfterCommit,
}

#[derive(Clone, Copy)]
enum Order {
    Cut,
    Freeze,
}

pub struct Proxy {
    /// The database's URL through the proxy, without TLS.
    pub url: String,
    shared: Arc<Shared>,
    task: JoinHandle<()>,
}

struct Shared {
    mode: Mutex<Mode>,
    orders: broadcast::Sender<Order>,
    messages: Mutex<Vec<String>>,
    commits: AtomicUsize,
}

impl Proxy {
    pub async fn new(db: &Database) -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").await.unwrap();
        let mut url = Url::parse(&db.url).unwrap();
        let target = format!("{}:{}", url.host_str().unwrap(), url.port().unwrap());
        url.set_port(Some(listener.local_addr().unwrap().port())).unwrap();
        url.set_query(Some("sslmode=disable"));
        let shared = Arc::new(Shared {
            mode: Mutex::new(Mode::Forward),
            orders: broadcast::Sender::new(8),
            messages: Mutex::default(),
            commits: AtomicUsize::new(0),
        });
        let accepting = shared.clone();
        let task = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(accepting.clone().carry(client, target.clone()));
            }
        });
        Self { url: url.into(), shared, task }
    }

    pub fn set(&self, mode: Mode) {
        *self.shared.mode.lock().unwrap() = mode;
    }

    /// Closes the connections that are open.
    pub fn cut(&self) {
        self.shared.orders.send(Order::Cut).ok();
    }

    /// Keeps the connections that are open, and carries nothing more on them.
    pub fn freeze(&self) {
        self.shared.orders.send(Order::Freeze).ok();
    }

    /// The messages to the database that hold `text`.
    pub fn sent(&self, text: &str) -> Vec<String> {
        self.shared.messages.lock().unwrap().iter().filter(|message| message.contains(text)).cloned().collect()
    }

    pub fn commits(&self) -> usize {
        self.shared.commits.load(Ordering::SeqCst)
    }
}

impl Drop for Proxy {
    fn drop(&mut self) {
        self.task.abort();
    }
}

impl Shared {
    async fn carry(self: Arc<Self>, mut client: TcpStream, target: String) -> std::io::Result<()> {
        let mut orders = self.orders.subscribe();
        let mode = *self.mode.lock().unwrap();
        match mode {
            Mode::Down => return Ok(()),
            Mode::Silent => std::future::pending().await,
            _ => {}
        }
        let mut server = TcpStream::connect(target).await?;
        client.set_nodelay(true)?;
        server.set_nodelay(true)?;
        let (mut up, mut down) = (vec![0; 1 << 16], vec![0; 1 << 16]);
        loop {
            tokio::select! {
                biased;
                Ok(order) = orders.recv() => match order {
                    Order::Cut => return Ok(()),
                    Order::Freeze => std::future::pending().await,
                },
                read = client.read(&mut up) => {
                    let bytes = &up[..read?];
                    let cut = self.note(bytes);
                    if bytes.is_empty() || cut == Some(Mode::CutBeforeCommit) {
                        return Ok(());
                    }
                    server.write_all(bytes).await?;
                    if cut.is_some() {
                        return server.read(&mut down).await.map(drop);
                    }
                }
                read = server.read(&mut down) => match read? {
                    0 => return Ok(()),
                    length => client.write_all(&down[..length]).await?,
                },
            }
        }
    }

    /// Keeps a message, and says how to cut the connection at it.
    fn note(&self, bytes: &[u8]) -> Option<Mode> {
        let message = String::from_utf8_lossy(bytes).into_owned();
        let commits = message.contains("*/ COMMIT");
        self.messages.lock().unwrap().push(message);
        self.commits.fetch_add(commits.into(), Ordering::SeqCst);
        let mut mode = self.mode.lock().unwrap();
        let cuts = commits && matches!(*mode, Mode::CutBeforeCommit | Mode::CutAfterCommit);
        cuts.then(|| std::mem::replace(&mut *mode, Mode::Forward))
    }
}
