//! A skill as an artifact in an OCI registry: a manifest with one layer, which is the skill's file.

mod connection;

use std::collections::BTreeMap;

use serde::{Deserialize, Serialize};
use serde_json::json;
use skillbox_model::{Code, Digest, Error, PostedFile, Result};

use super::Downloads;
use super::download::too_large;
use connection::{Connection, header};

const MANIFEST: &str = "application/vnd.oci.image.manifest.v1+json";
/// With the others, a registry can say what is there instead of that nothing is.
const ACCEPTED: &str = "application/vnd.oci.image.manifest.v1+json, application/vnd.oci.image.index.v1+json, \
    application/vnd.docker.distribution.manifest.v2+json";
const ARTIFACT_TYPE: &str = "application/vnd.skillbox.skill.v1";
const TITLE: &str = "org.opencontainers.image.title";
const SIGNATURE: &str = "skillbox.minisig";
/// What the specification asks every registry to take.
const MAX_MANIFEST_BYTES: u64 = 4 << 20;
const MAX_TAG_PAGES: usize = 100;

#[derive(Deserialize)]
struct Manifest {
    #[serde(default)]
    layers: Vec<Descriptor>,
}

#[derive(Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
struct Descriptor {
    media_type: String,
    digest: Digest,
    size: u64,
    #[serde(default, skip_serializing_if = "BTreeMap::is_empty")]
    annotations: BTreeMap<String, String>,
}

pub struct Pulled {
    /// The manifest's.
    pub digest: Digest,
    pub filename: Option<String>,
    pub bytes: Vec<u8>,
    pub signature: Option<String>,
}

/// One repository of a registry, reached with the user's Docker credentials.
pub struct Repository<'a>(Connection<'a>);

impl<'a> Repository<'a> {
    /// `registry` is a host, with its port if it has one.
    pub fn new(downloads: Downloads<'a>, registry: &str, name: &str) -> Result<Self> {
        Connection::new(downloads, registry, name).map(Self)
    }

    pub async fn pull(&mut self, reference: &str, max_bytes: u64) -> Result<Pulled> {
        let (digest, mut layer) = self.layer(reference).await?;
        if layer.size > max_bytes {
            return Err(too_large(max_bytes));
        }
        let bytes = self.0.get(&format!("blobs/{}", layer.digest), "*/*", max_bytes).await?.body;
        check("file", &bytes, &layer.digest.to_string())?;
        let (filename, signature) = (layer.annotations.remove(TITLE), layer.annotations.remove(SIGNATURE));
        Ok(Pulled { digest, filename, bytes, signature })
    }

    /// The digest and the signature of the file that a tag stands for, if there is such a tag.
    pub async fn file_at(&mut self, tag: &str) -> Result<Option<(Digest, Option<String>)>> {
        self.0.intend_to_push();
        match self.layer(tag).await {
            Err(error) if error.code == Code::NotFound => Ok(None),
            found => found.map(|(_, mut layer)| Some((layer.digest, layer.annotations.remove(SIGNATURE)))),
        }
    }

    /// With the manifest's digest.
    async fn layer(&mut self, reference: &str) -> Result<(Digest, Descriptor)> {
        let bytes = self.0.get(&format!("manifests/{reference}"), ACCEPTED, MAX_MANIFEST_BYTES).await?.body;
        if reference.contains(':') {
            check("manifest", &bytes, reference)?;
        }
        let layers = serde_json::from_slice::<Manifest>(&bytes).map(|manifest| manifest.layers).unwrap_or_default();
        match <[_; 1]>::try_from(layers) {
            Ok([layer]) if !layer.media_type.contains("tar+") && !layer.media_type.contains("rootfs") => {
                Ok((Digest::of(&bytes), layer))
            }
            _ => {
                let hint = "A skill is an artifact of one file, as `skillbox push` makes it.";
                Err(Error::new(Code::InvalidSkill, "it is a container image, or some other artifact", hint))
            }
        }
    }

    /// Returns the manifest's digest, which is the same for the same file and signature.
    pub async fn push(&mut self, tags: &[String], file: PostedFile, signature: Option<String>) -> Result<Digest> {
        self.0.intend_to_push();
        let config = self.upload("application/vnd.oci.empty.v1+json", b"{}".into()).await?;
        let mut layer = self.upload(file.mimetype(), file.data).await?;
        layer.annotations.insert(TITLE.to_owned(), file.filename);
        layer.annotations.extend(signature.map(|signature| (SIGNATURE.to_owned(), signature)));
        let manifest = json!({"schemaVersion": 2, "mediaType": MANIFEST, "artifactType": ARTIFACT_TYPE, "config": config, "layers": [layer]});
        let manifest = manifest.to_string().into_bytes();
        for tag in tags {
            self.0.send("PUT", &format!("manifests/{tag}"), MANIFEST, manifest.clone()).await?;
        }
        Ok(Digest::of(&manifest))
    }

    async fn upload(&mut self, media_type: &str, bytes: Vec<u8>) -> Result<Descriptor> {
        const BYTES: &str = "application/octet-stream";
        let (digest, size) = (Digest::of(&bytes), bytes.len() as u64);
        let opened = self.0.send("POST", "blobs/uploads/", BYTES, Vec::new()).await?;
        let place =
            header(&opened, "location").next().and_then(|place| url::Url::parse(&opened.url).ok()?.join(place).ok());
        let mut place = place.ok_or_else(|| connection::odd("it names no place for the upload"))?;
        place.query_pairs_mut().append_pair("digest", &digest.to_string());
        self.0.send("PUT", place.as_str(), BYTES, bytes).await?;
        Ok(Descriptor { media_type: media_type.to_owned(), digest, size, annotations: BTreeMap::new() })
    }

    pub async fn tags(&mut self) -> Result<Vec<String>> {
        #[derive(Deserialize)]
        struct Page {
            tags: Option<Vec<String>>,
        }
        let (mut tags, mut next) = (Vec::new(), "tags/list".to_owned());
        for _ in 0..MAX_TAG_PAGES {
            let response = self.0.get(&next, "application/json", MAX_MANIFEST_BYTES).await?;
            let page: Page =
                serde_json::from_slice(&response.body).map_err(|_| connection::odd("its list of tags is none"))?;
            tags.extend(page.tags.unwrap_or_default());
            let link = header(&response, "link").find_map(|link| link.trim().strip_prefix('<')?.split_once('>'));
            let Some((target, _)) = link else { return Ok(tags) };
            target.clone_into(&mut next);
        }
        Err(connection::odd("its list of tags does not end"))
    }
}

fn check(what: &str, bytes: &[u8], promised: &str) -> Result<()> {
    let digest = Digest::of(bytes);
    if digest.is_written_as(promised) {
        return Ok(());
    }
    let message = format!("the registry sent a {what} whose digest is {digest}, not {promised}");
    Err(Error::new(
        Code::InvalidSkill,
        message,
        "It is damaged there, or has been tampered with. Have it pushed again.",
    ))
}
