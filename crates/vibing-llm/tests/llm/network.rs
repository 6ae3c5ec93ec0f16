//! Certificates, proxies and redirects.

use std::io::Write;
use std::net::TcpStream;
use std::sync::{Arc, mpsc};

use rcgen::{
    BasicConstraints, CertificateParams, CertifiedIssuer, DnType, ExtendedKeyUsagePurpose, IsCa,
    KeyPair, date_time_ymd,
};
use serde_json::json;
use tempfile::NamedTempFile;
use tokio_rustls::TlsAcceptor;
use tokio_rustls::rustls::ServerConfig;
use tokio_rustls::rustls::crypto::aws_lc_rs;
use tokio_rustls::rustls::pki_types::PrivateKeyDer;
use vibing_core::options::Options;
use vibing_llm::Providers;
use vibing_testkit::Server;

use crate::{Chat, KEY, provider_at, providers, raw_server, scripted};

/// Puts TLS in front of `server`. Returns its URL and the file of its private authority.
async fn secured(server: &Server) -> (String, NamedTempFile) {
    let mut params = CertificateParams::default();
    params.is_ca = IsCa::Ca(BasicConstraints::Unconstrained);
    params
        .distinguished_name
        .push(DnType::CommonName, fastrand::u64(..).to_string());
    let authority = CertifiedIssuer::self_signed(params, KeyPair::generate().unwrap()).unwrap();
    // macOS trusts only a certificate that states its purpose and lasts less than 825 days.
    let mut params = CertificateParams::new(["127.0.0.1".into()]).unwrap();
    let year = jiff::Timestamp::now().to_string()[..4].parse().unwrap();
    (params.not_before, params.not_after) =
        (date_time_ymd(year, 1, 1), date_time_ymd(year + 2, 1, 1));
    params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ServerAuth];
    let key = KeyPair::generate().unwrap();
    let chain = vec![params.signed_by(&key, &authority).unwrap().der().clone()];
    let key = PrivateKeyDer::Pkcs8(key.serialize_der().into());
    let config = ServerConfig::builder_with_provider(aws_lc_rs::default_provider().into());
    let config = config
        .with_safe_default_protocol_versions()
        .unwrap()
        .with_no_client_auth();
    let acceptor = TlsAcceptor::from(Arc::new(config.with_single_cert(chain, key).unwrap()));

    let listener = tokio::net::TcpListener::bind("127.0.0.1:0").await.unwrap();
    let url = format!("https://{}", listener.local_addr().unwrap());
    let address = server.address();
    tokio::spawn(async move {
        while let Ok((socket, _)) = listener.accept().await {
            let handshake = acceptor.accept(socket);
            tokio::spawn(async move {
                let mut outer = handshake.await?;
                let mut inner = tokio::net::TcpStream::connect(address).await?;
                tokio::io::copy_bidirectional(&mut outer, &mut inner).await
            });
        }
    });
    let mut file = NamedTempFile::new().unwrap();
    file.write_all(authority.pem().as_bytes()).unwrap();
    (url, file)
}

/// Runs [`child`] with only these variables, since the system's roots depend on the process.
async fn printed_by_child(variables: &[(&str, &str)]) -> String {
    let mut command = tokio::process::Command::new(std::env::current_exe().unwrap());
    command.args(["--exact", "network::child", "--ignored", "--nocapture"]);
    command
        .env_clear()
        .env("CHILD", "1")
        .env("ANTHROPIC_API_KEY", KEY);
    let output = command.envs(variables.to_vec()).output().await.unwrap();
    String::from_utf8([output.stdout, output.stderr].concat()).unwrap()
}

#[tokio::test]
#[ignore = "the other tests here run it as a process"]
async fn child() {
    if std::env::var("CHILD").is_ok() {
        let provider = Providers::new(
            &Options::default(),
            &std::env::vars_os().collect(),
            "/".as_ref(),
        )
        .get("anthropic")
        .unwrap();
        let mut chat = Chat::with(provider);
        let reply = chat.send(Default::default()).await;
        eprintln!("{reply:?} after {} retries", chat.retries.len());
    }
}

#[tokio::test]
async fn a_private_authority_is_trusted_only_when_named() {
    let server = scripted(json!(["secure"]));
    let ((url, authority), (_, other)) = (secured(&server).await, secured(&server).await);
    let trusting = async |file: &NamedTempFile| {
        let file = ("SSL_CERT_FILE", file.path().to_str().unwrap());
        printed_by_child(&[("ANTHROPIC_BASE_URL", &url), file]).await
    };
    let printed = trusting(&other).await;
    assert!(
        printed.contains(&format!("the certificate of {url} is not trusted")),
        "{printed}"
    );
    assert!(printed.contains("after 0 retries"), "{printed}");
    let printed = trusting(&authority).await;
    assert!(printed.contains("secure"), "{printed}");
}

#[cfg(target_os = "linux")]
#[tokio::test]
async fn the_systems_roots_are_used() {
    let server = scripted(json!(["secure"]));
    let (url, authority) = secured(&server).await;
    let roots = tempfile::tempdir().unwrap();
    std::fs::copy(authority.path(), roots.path().join("private.pem")).unwrap();
    let roots = ("SSL_CERT_DIR", roots.path().to_str().unwrap());
    let printed = printed_by_child(&[("ANTHROPIC_BASE_URL", &url), roots]).await;
    assert!(printed.contains("secure"), "{printed}");
}

#[tokio::test]
async fn a_bad_certificate_file_is_named() {
    let server = scripted(json!([]));
    let (url, _) = secured(&server).await;
    let empty = NamedTempFile::new().unwrap();
    for file in ["/no/such/file.pem", empty.path().to_str().unwrap()] {
        let variables = [
            ("ANTHROPIC_API_KEY", KEY),
            ("ANTHROPIC_BASE_URL", &url),
            ("SSL_CERT_FILE", file),
        ];
        let provider = providers(json!({}), &variables).get("anthropic").unwrap();
        Chat::with(provider)
            .fail(&format!("SSL_CERT_FILE: {file}"))
            .await;
    }
}

#[tokio::test]
async fn a_proxy_is_used_unless_exempted_or_the_server_is_local() {
    let server = scripted(json!([{ "blocks": ["reached"], "repeat": true }]));
    let (secure, authority) = secured(&server).await;
    let (tell, told) = mpsc::channel();
    let address = secure.replace("https://", "");
    let proxy = raw_server(move |request_line, client| {
        tell.send(request_line.to_owned()).unwrap();
        let mut server = TcpStream::connect(&address).unwrap();
        client.write_all(b"HTTP/1.1 200 OK\r\n\r\n").unwrap();
        let (mut from, mut to) = (server.try_clone().unwrap(), client.try_clone().unwrap());
        std::thread::spawn(move || std::io::copy(&mut from, &mut to));
        std::io::copy(client, &mut server).ok();
    });
    let tunnel = secure.replace("https://", "CONNECT ") + " HTTP/1.1";
    for (url, exempt, seen) in [
        (&secure, "example.com", Some(tunnel)),
        (&secure, "example.com,127.0.0.1", None),
        (&server.url(), "", None),
    ] {
        let printed = printed_by_child(&[
            ("ANTHROPIC_BASE_URL", url),
            ("SSL_CERT_FILE", authority.path().to_str().unwrap()),
            ("HTTPS_PROXY", &proxy),
            ("HTTP_PROXY", &proxy),
            ("NO_PROXY", exempt),
        ])
        .await;
        assert!(printed.contains("reached"), "{printed}");
        assert_eq!(told.try_recv().ok(), seen);
    }
}

#[tokio::test]
async fn the_key_follows_no_redirect() {
    let other = scripted(json!([]));
    let location = other.url() + "/v1/messages";
    let server = scripted(json!([{ "status": 307, "headers": { "location": location } }]));
    Chat::on(&server, "anthropic").fail(&location).await;
    assert!(other.requests().is_empty());
}

#[tokio::test]
async fn an_unreachable_server_is_named_without_the_secrets_in_its_url() {
    let listener = std::net::TcpListener::bind("127.0.0.1:0").unwrap();
    let address = listener.local_addr().unwrap();
    drop(listener);
    let url = format!("http://me:password@{address}/?key={KEY}");
    let mut chat = Chat::with(provider_at(&url, "ollama", json!({ "retries": 0 })));
    chat.fail(&format!(
        "cannot reach http://{address}: Connection refused"
    ))
    .await;
}
