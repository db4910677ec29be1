//! Where the access token may go.

use std::net::IpAddr;

use reqwest::Url;

use super::SetupError;

const MEDIA_DOMAINS: [&str; 3] = ["lookaside.fbsbx.com", "fbcdn.net", "whatsapp.net"];

/// The Graph API's root, with its version.
#[derive(Debug)]
pub(super) struct ApiUrl(Url);

impl ApiUrl {
    pub(super) fn parse(text: &str) -> Result<Self, SetupError> {
        let url = Url::parse(text).map_err(|_| SetupError::ApiUrl)?;
        let is_private = url.scheme() == "https" || (url.scheme() == "http" && is_loopback(&url));
        let is_plain = !has_user(&url) && url.query().is_none() && url.fragment().is_none();
        (is_private && is_plain).then_some(Self(url)).ok_or(SetupError::ApiUrl)
    }

    pub(super) fn is_loopback(&self) -> bool {
        is_loopback(&self.0)
    }

    /// Each segment is escaped, so none can add a path or a query.
    pub(super) fn join(&self, segments: &[&str]) -> Url {
        let mut url = self.0.clone();
        if let Ok(mut path) = url.path_segments_mut() {
            path.pop_if_empty().extend(segments);
        }
        url
    }

    /// `text` as a URL, if it is on the API's own origin or on one of Meta's media hosts.
    pub(super) fn media_url(&self, text: &str) -> Option<Url> {
        let url = Url::parse(text).ok().filter(|url| !has_user(url))?;
        let is_own = url.scheme() == self.0.scheme() && url.origin() == self.0.origin();
        (is_own || is_media_host(&url)).then_some(url)
    }
}

fn is_media_host(url: &Url) -> bool {
    let is_under = |domain: &str| {
        let prefix = url.domain().and_then(|host| host.strip_suffix(domain));
        prefix.is_some_and(|prefix| prefix.is_empty() || prefix.ends_with('.'))
    };
    url.scheme() == "https" && url.port().is_none() && MEDIA_DOMAINS.into_iter().any(is_under)
}

fn is_loopback(url: &Url) -> bool {
    let host = url.host_str().unwrap_or_default().trim_matches(['[', ']']);
    host == "localhost" || host.parse::<IpAddr>().is_ok_and(|address| address.is_loopback())
}

fn has_user(url: &Url) -> bool {
    !url.username().is_empty() || url.password().is_some()
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn media_comes_only_from_the_api_or_from_meta() -> Result<(), SetupError> {
        let api = ApiUrl::parse("https://graph.example/v23.0")?;
        for url in [
            "https://graph.example/file",
            "https://lookaside.fbsbx.com/whatsapp_business/attachments/?mid=1",
            "https://LOOKASIDE.fbsbx.com:443/",
            "https://scontent.xx.fbcdn.net/file",
            "https://mmg.whatsapp.net/file",
        ] {
            assert!(api.media_url(url).is_some(), "{url}");
        }
        for url in [
            "http://graph.example/file",
            "https://graph.example:8443/file",
            "blob:https://graph.example/file",
            "http://lookaside.fbsbx.com/",
            "https://lookaside.fbsbx.com:8443/",
            "https://apps.fbsbx.com/",
            "https://notfbcdn.net/",
            "https://lookaside.fbsbx.com.other.example/",
            "https://lookaside.fbsbx.com@other.example/",
            "https://other.example\\@lookaside.fbsbx.com/",
            "https://user@lookaside.fbsbx.com/",
            "/file",
        ] {
            assert_eq!(api.media_url(url), None, "{url}");
        }
        Ok(())
    }
}
