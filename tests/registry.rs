//! A registry for npm on loopback, with the one package `greeting`.
#![cfg(test)]

use std::fs;
use std::io::{BufRead, BufReader, Write};
use std::net::TcpListener;
use std::process::Command;
use std::sync::mpsc;

use serde_json::json;

pub(crate) struct Registry {
    pub(crate) port: u16,
    heard: mpsc::Receiver<String>,
}

impl Registry {
    pub(crate) fn start() -> Self {
        let listener = TcpListener::bind("127.0.0.1:0").unwrap();
        let (port, (hear, heard)) = (listener.local_addr().unwrap().port(), mpsc::channel());
        let dist = json!({"tarball": format!("http://localhost:{port}/greeting.tgz")});
        let versions = json!({"1.0.0": {"name": "greeting", "version": "1.0.0", "dist": dist}});
        let index =
            json!({"name": "greeting", "dist-tags": {"latest": "1.0.0"}, "versions": versions});
        let (index, archive) = (index.to_string().into_bytes(), archive());
        std::thread::spawn(move || {
            for mut stream in listener.incoming().flatten() {
                let lines = BufReader::new(&stream).lines().map_while(Result::ok);
                let head = lines.take_while(|line| !line.is_empty()).collect::<Vec<_>>().join("\n");
                let body = if head.contains(".tgz ") { &archive } else { &index };
                _ = hear.send(head);
                let fields = format!("connection: close\r\ncontent-length: {}", body.len());
                _ = write!(stream, "HTTP/1.1 200 OK\r\n{fields}\r\n\r\n");
                _ = stream.write_all(body);
            }
        });
        Self { port, heard }
    }

    /// The head of each request since the last look.
    pub(crate) fn heard(&self) -> Vec<String> {
        self.heard.try_iter().collect()
    }
}

fn archive() -> Vec<u8> {
    let folder = tempfile::tempdir().unwrap();
    let package = folder.path().join("package");
    fs::create_dir(&package).unwrap();
    fs::write(package.join("package.json"), r#"{"name": "greeting", "version": "1.0.0"}"#).unwrap();
    fs::write(package.join("index.js"), "module.exports = 'hello from the registry'").unwrap();
    Command::new("tar").args(["cz", "package"]).current_dir(&folder).output().unwrap().stdout
}
