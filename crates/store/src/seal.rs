//! Encryption of what must not be readable in a database dump.

use anyhow::Context;
use chacha20poly1305::{
    XChaCha20Poly1305, XNonce,
    aead::{Aead, KeyInit, Payload},
};

/// Leads every sealed value, so that another key or cipher can be told from this one.
const FORMAT: u8 = 1;
const NONCE: usize = 24;

pub(crate) struct Seal(XChaCha20Poly1305);

impl Seal {
    pub fn new(key: &str) -> anyhow::Result<Self> {
        let cipher = hex::decode(key).ok().and_then(|key| XChaCha20Poly1305::new_from_slice(&key).ok());
        cipher.map(Self).context("the encryption key must be 64 hexadecimal digits")
    }

    /// The value opens only for the same `row`, so it cannot be moved to another.
    pub fn close(&self, row: &[u8], plain: &[u8]) -> Vec<u8> {
        let mut nonce = [0; NONCE];
        getrandom::fill(&mut nonce).expect("the system has a source of randomness");
        let sealed = self.0.encrypt(&XNonce::from(nonce), Payload { msg: plain, aad: row });
        [&[FORMAT], &nonce[..], &sealed.expect("values are far below the cipher's limit")].concat()
    }

    pub fn open(&self, row: &[u8], sealed: &[u8]) -> Option<Vec<u8>> {
        let (nonce, msg) = sealed.strip_prefix(&[FORMAT])?.split_first_chunk::<NONCE>()?;
        self.0.decrypt(&XNonce::from(*nonce), Payload { msg, aad: row }).ok()
    }
}
