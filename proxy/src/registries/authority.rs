//! The certificate authority with which the gateway ends TLS for a registry. Its key is made anew
//! by each proxy, and never leaves that process's memory.

use std::collections::HashMap;
use std::io;
use std::net::IpAddr;
use std::path::PathBuf;
use std::sync::{Arc, Mutex};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, KeyUsagePurpose,
};
use rustls::ServerConfig;
use rustls::pki_types::pem::PemObject;
use rustls::pki_types::{CertificateDer, PrivatePkcs8KeyDer};
use tokio_rustls::TlsAcceptor;

pub(crate) struct Authority {
    issuer: CertifiedIssuer<'static, KeyPair>,
    acceptors: Mutex<HashMap<String, TlsAcceptor>>,
}

impl Authority {
    pub(crate) fn new() -> io::Result<Self> {
        let mut own = CertificateParams::default();
        own.distinguished_name.push(DnType::CommonName, "RingClaw's gateway");
        own.is_ca = IsCa::Ca(BasicConstraints::Constrained(0));
        own.key_usages = vec![KeyUsagePurpose::KeyCertSign, KeyUsagePurpose::CrlSign];
        let issuer = KeyPair::generate().and_then(|key| CertifiedIssuer::self_signed(own, key));
        Ok(Self { issuer: issuer.map_err(io::Error::other)?, acceptors: Mutex::default() })
    }

    /// The certificate that a client must trust.
    pub(crate) fn pem(&self) -> String {
        self.issuer.pem()
    }

    /// Ends TLS as `host`, which is a name or an address as a URL writes it.
    pub(crate) fn acceptor(&self, host: &str) -> io::Result<TlsAcceptor> {
        let mut acceptors = crate::lock(&self.acceptors);
        if let Some(known) = acceptors.get(host) {
            return Ok(known.clone());
        }
        let config = self.server(host.trim_matches(['[', ']'])).map_err(io::Error::other)?;
        Ok(acceptors.entry(host.into()).or_insert(Arc::new(config).into()).clone())
    }

    fn server(&self, name: &str) -> Result<ServerConfig, Box<dyn std::error::Error + Send + Sync>> {
        // Through a proxy, npm holds the certificate of a bare address to the name `localhost`.
        let also = name.parse::<IpAddr>().map(|_| "localhost");
        let names = Vec::from_iter([name].into_iter().chain(also).map(String::from));
        let (mut leaf, key) = (CertificateParams::new(names)?, KeyPair::generate()?);
        leaf.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
        // Python refuses a certificate without this.
        leaf.use_authority_key_identifier_extension = true;
        let chain = vec![leaf.signed_by(&key, &self.issuer)?.into()];
        let key = PrivatePkcs8KeyDer::from(key.serialize_der());
        Ok(ServerConfig::builder_with_provider(crate::http::provider().into())
            .with_safe_default_protocol_versions()?
            .with_no_client_auth()
            .with_single_cert(chain, key.into())?)
    }

    /// This authority and the certificates in `others`, as a JKS file, since Java reads no PEM.
    pub(crate) fn java_store(&self, others: &[u8]) -> Vec<u8> {
        const MAGIC: u32 = 0xfeed_feed;
        const VERSION: u32 = 2;
        const TRUSTED: u32 = 2;
        let text = |text: &str| [&(text.len() as u16).to_be_bytes(), text.as_bytes()].concat();
        let others = CertificateDer::pem_slice_iter(others).flatten();
        let all = Vec::from_iter(others.chain([self.issuer.der().clone()]));
        let mut store = [MAGIC, VERSION, all.len() as u32].map(u32::to_be_bytes).concat();
        for (alias, certificate) in all.iter().enumerate() {
            let (time, length) = (0_u64.to_be_bytes(), (certificate.len() as u32).to_be_bytes());
            let (alias, kind) = (text(&alias.to_string()), text("X.509"));
            store.extend(
                [&TRUSTED.to_be_bytes(), &*alias, &time, &kind, &length, certificate].concat(),
            );
        }
        // Java checks this digest only when it is given a password.
        store.extend([0; 20]);
        store
    }
}

/// The file of the certificates that this machine trusts.
pub(crate) fn system_roots() -> Option<PathBuf> {
    openssl_probe::probe().cert_file
}
