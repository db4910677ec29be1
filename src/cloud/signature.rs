//! The two secrets that a webhook is checked against. Both checks take constant time.

use hmac::{Hmac, Mac};
use http::HeaderMap;
use sha2::Sha256;

use super::SetupError;

pub(super) struct Secrets {
    app_secret: Hmac<Sha256>,
    /// As its HMAC, so that a comparison does not depend on its length either.
    verify_token: Signature,
}

/// An HMAC under the app secret.
pub(super) struct Signature([u8; 32]);

impl Secrets {
    pub(super) fn new(app_secret: &str, verify_token: &str) -> Result<Self, SetupError> {
        // A secret that was read from a file often ends in a line break.
        match (app_secret.trim(), verify_token.trim()) {
            ("", _) => Err(SetupError::AppSecret),
            (_, "") => Err(SetupError::VerifyToken),
            (app_secret, verify_token) => {
                let app_secret = Hmac::<Sha256>::new_from_slice(app_secret.as_bytes())
                    .map_err(|_| SetupError::AppSecret)?;
                let tag = app_secret.clone().chain_update(verify_token).finalize().into_bytes();
                Ok(Self { app_secret, verify_token: Signature(tag.into()) })
            }
        }
    }

    pub(super) fn signed(&self, body: &[u8], signature: &Signature) -> bool {
        self.app_secret.clone().chain_update(body).verify_slice(&signature.0).is_ok()
    }

    pub(super) fn is_verify_token(&self, given: &str) -> bool {
        self.signed(given.as_bytes(), &self.verify_token)
    }
}

impl Signature {
    pub(super) fn claimed_by(headers: &HeaderMap) -> Option<Self> {
        let digits = headers.get("x-hub-signature-256")?.as_bytes().strip_prefix(b"sha256=")?;
        hex::FromHex::from_hex(digits).ok().map(Self)
    }
}
