//! What `karpenter-convert` prints, put by kubectl to a real API server, under our CRDs and under Karpenter's.

use std::path::{Path, PathBuf};
use std::process::{Command, Output};
use std::{env, fs};

use anyhow::{Context, Result, ensure};
use joiner_test::{Cluster, workspace_binary};
use serde_json::{Map, Value, json};

const FIXTURES: &str = concat!(env!("CARGO_MANIFEST_DIR"), "/../tools/karpenter-convert/tests/fixtures");

fn convert(file: &Path) -> Result<Output> {
    Ok(Command::new(workspace_binary("karpenter-convert")?).arg("-f").arg(file).output()?)
}

fn stdout(output: Output) -> Result<String> {
    ensure!(output.status.success(), "{}", String::from_utf8_lossy(&output.stderr));
    Ok(String::from_utf8(output.stdout)?)
}

fn own_manifests() -> Vec<PathBuf> {
    ["alpha.yaml", "beta.yaml"].map(|name| Path::new(FIXTURES).join(name)).to_vec()
}

/// The file's objects in v1, once the user has done what an error about its image asks.
fn converted(file: &Path, scratch: &Path) -> Result<String> {
    let (text, mut output) = (fs::read_to_string(file)?, convert(file)?);
    if text.contains("amiFamily: Ubuntu") && !text.contains("amiSelector") {
        assert!(!output.status.success() && output.stdout.is_empty());
        assert!(String::from_utf8(output.stderr)?.contains("add amiSelectorTerms"));
        let is_alpha = text.contains("AWSNodeTemplate");
        let image = if is_alpha { "amiSelector: {aws-ids: ami-1}" } else { "amiSelectorTerms: [{id: ami-1}]" };
        fs::write(scratch, text.replace("amiFamily: Ubuntu", &format!("{image}\n  amiFamily: Ubuntu")))?;
        output = convert(scratch)?;
    }
    let once = stdout(output)?;
    let kinds = |text: &str| text.lines().filter(|line| line.starts_with("kind:")).count();
    assert!(kinds(&once) >= kinds(&text), "{} lost an object", file.display());
    Ok(once)
}

/// The objects as the server would store them. kubectl has it refuse unknown fields.
fn accepted(cluster: &Cluster, manifests: &str) -> Result<Vec<Value>> {
    let file = cluster.folder().join("converted.yaml");
    fs::write(&file, manifests)?;
    let mut kubectl = Command::new(cluster.kubectl_path());
    kubectl.arg("--kubeconfig").arg(cluster.kubeconfig()).arg("--cache-dir").arg(cluster.folder().join("cache"));
    let json = stdout(kubectl.args(["create", "--dry-run=server", "-o", "json", "-f"]).arg(file).output()?)?;
    Ok(serde_json::Deserializer::from_str(&json).into_iter().collect::<Result<_, _>>()?)
}

/// kubectl's YAML parser is not ours, and is the one that counts.
fn assert_text_stays_text(cluster: &Cluster, scratch: &Path) -> Result<()> {
    let pieces: Vec<String> = serde_json::from_str(&fs::read_to_string(Path::new(FIXTURES).join("texts.json"))?)?;
    let pairs = pieces.iter().flat_map(|first| pieces.iter().map(move |second| format!("{first}{second}")));
    let texts = pairs.chain(pieces.iter().map(|piece| format!("\n{piece}\nand\n{piece}\n")));
    let tags: Map<_, _> = texts.filter(|text| !text.is_empty()).map(|text| (text.clone(), text.into())).collect();
    let network = json!({"a": "b"});
    let spec = json!({"subnetSelector": network, "securityGroupSelector": network, "tags": tags});
    let template = json!({
        "apiVersion": "karpenter.k8s.aws/v1alpha1", "kind": "AWSNodeTemplate", "metadata": {"name": "a"}, "spec": spec,
    });
    fs::write(scratch, template.to_string().replace('\u{feff}', "\\ufeff"))?;
    let stored = accepted(cluster, &stdout(convert(scratch)?)?)?;
    tags.iter().for_each(|(key, text)| assert_eq!(&stored[0]["spec"]["tags"][key], text));
    Ok(())
}

/// Returns the converted text, and the objects that a server with our CRDs stores for it.
fn convert_and_store(cluster: &Cluster, files: &[PathBuf]) -> Result<(String, Vec<Value>)> {
    let scratch = tempfile::NamedTempFile::new()?;
    let outputs: Result<Vec<_>> = files.iter().map(|file| converted(file, scratch.path())).collect();
    let manifests = outputs?.join("---\n");
    fs::write(&scratch, &manifests)?;
    assert_eq!(stdout(convert(scratch.path())?)?, manifests);

    let stored = accepted(cluster, &manifests)?;
    assert_eq!(stored.len(), manifests.lines().filter(|line| line.starts_with("kind:")).count());
    println!("{} files became {} objects", files.len(), stored.len());
    Ok((manifests, stored))
}

#[tokio::test]
async fn every_old_manifest_converts_to_what_a_server_accepts_and_then_stays_as_it_is() -> Result<()> {
    let cluster = Cluster::builder().api_server_only().start().await?;
    convert_and_store(&cluster, &own_manifests())?;
    assert_text_stays_text(&cluster, tempfile::NamedTempFile::with_suffix(".json")?.path())
}

#[tokio::test]
#[ignore = "needs Karpenter's CRDs and examples, in JOINER_PEER_CRDS, JOINER_PEER_AWS_CRDS and JOINER_PEER_MANIFESTS"]
async fn the_old_examples_of_the_peer_convert_to_what_its_crds_store_as_ours_do() -> Result<()> {
    let examples = env::var_os("JOINER_PEER_MANIFESTS").context("set JOINER_PEER_MANIFESTS")?;
    let (crds, mut files) = (crate::crds::peer::gather()?, joiner_manifests::files_of(examples.as_ref())?);
    files.retain(|file| file.to_string_lossy().contains("karpenter-aws-v0."));
    ensure!(!files.is_empty(), "JOINER_PEER_MANIFESTS holds no old manifest");
    let cluster = Cluster::builder().api_server_only().start().await?;
    let (manifests, ours) = convert_and_store(&cluster, &[own_manifests(), files].concat())?;
    drop(cluster);

    let cluster = Cluster::builder().api_server_only().crds_from(crds.path()).start().await?;
    let specs = |objects: Vec<Value>| objects.into_iter().map(|mut it| it["spec"].take()).collect::<Vec<_>>();
    assert_eq!(specs(accepted(&cluster, &manifests)?), specs(ours));
    Ok(())
}
