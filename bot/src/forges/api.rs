//! One repository's API. Only this file sends the token, and only to the forge's own origin.

use std::sync::Arc;

use reqwest::header::{
    ACCEPT, AUTHORIZATION, CONTENT_TYPE, ETAG, HeaderValue, IF_NONE_MATCH, LOCATION,
};
use reqwest::{Method, Request, Response, StatusCode};
use serde::de::DeserializeOwned;
use serde_json::Value;
use url::Url;

use super::Error;
use super::etags::Tagged;
use super::http::{Http, under};
use super::reply::Reply;
use super::settings::Kind;
use super::site::Site;
use super::token::Token;

const MAX_REDIRECTS: usize = 4;
const MAX_PAGES: usize = 20;
const JSON: HeaderValue = HeaderValue::from_static("application/json");

pub(super) struct Api {
    pub(super) http: Arc<Http>,
    pub(super) site: Site,
    pub(super) token: Token,
}

impl Api {
    /// The address of a route within the repository, or of the repository itself.
    pub(super) fn url(&self, route: &str) -> Url {
        under(&self.site.repository(), route.split_terminator('/'))
    }

    pub(super) fn query(&self, route: &str, pairs: &[(&str, &str)]) -> Url {
        with_query(self.url(route), pairs)
    }

    pub(super) async fn get<T: DeserializeOwned>(&self, route: &str) -> Result<T, Error> {
        self.fetch(self.url(route)).await?.json()
    }

    pub(super) async fn fetch(&self, url: Url) -> Result<Reply, Error> {
        let (etags, known) = (&self.http.etags, self.http.etags.get(&url));
        let tag = known.as_ref().map(|known| &known.tag);
        let response = self.exchange(Method::GET, url.clone(), None, tag).await?;
        if let Some(known) = known.filter(|_| response.status() == StatusCode::NOT_MODIFIED) {
            etags.keep(url, known.clone());
            return Ok(known.reply);
        }
        let is_kept = self.site.kind == Kind::GitHub && response.status() == StatusCode::OK;
        let tag = response.headers().get(ETAG).filter(|_| is_kept).cloned();
        let reply = self.read(response).await?;
        if let Some(tag) = tag {
            etags.keep(url, Tagged { tag, reply: reply.clone() });
        }
        Ok(reply)
    }

    /// Sends a change. It is never sent again after a lost answer.
    pub(super) async fn send(&self, method: Method, url: Url, body: Value) -> Result<Reply, Error> {
        self.read(self.exchange(method, url, Some(&body), None).await?).await
    }

    pub(super) async fn list<T: DeserializeOwned>(&self, url: Url) -> Result<Vec<T>, Error> {
        self.list_in(url, |page: Option<Vec<T>>| page.unwrap_or_default()).await
    }

    /// The items of all pages. It counts the pages itself, so no `Link` can lead it elsewhere.
    pub(super) async fn list_in<Page: DeserializeOwned, T>(
        &self,
        url: Url,
        items_of: impl Fn(Page) -> Vec<T>,
    ) -> Result<Vec<T>, Error> {
        let (key, size) = match self.site.kind {
            Kind::GitHub | Kind::GitLab => ("per_page", 100),
            Kind::Gitea | Kind::Forgejo => ("limit", 50),
        };
        let mut all = Vec::new();
        for page in 1..=MAX_PAGES {
            let pairs = [(key, &*size.to_string()), ("page", &page.to_string())];
            let reply = self.fetch(with_query(url.clone(), &pairs)).await?;
            let items = items_of(reply.json()?);
            let count = items.len();
            all.extend(items);
            // A full page keeps its ETag when another comes after it.
            let has_more = reply.has_next_page
                || count == size
                || reply.total.is_some_and(|total| total > all.len() as u64);
            if count == 0 || !has_more {
                return Ok(all);
            }
        }
        let why = format!("the forge's list has over {MAX_PAGES} pages");
        Err(Error::Refused(format!("{why}; go on with this pull request on the forge")))
    }

    /// The end of a log. A forge may send us to its store for it, which gets no token.
    pub(super) async fn log(&self, route: &str) -> Result<Option<String>, Error> {
        let mut response = self.exchange(Method::GET, self.url(route), None, None).await?;
        for _ in 0..MAX_REDIRECTS {
            let is_safe = |to: &Url| ["https", self.site.front.scheme()].contains(&to.scheme());
            let Some(store) = destination(&response).filter(is_safe) else { break };
            response = self.http.send(Request::new(Method::GET, store)).await?;
        }
        match response.status() {
            StatusCode::NOT_FOUND | StatusCode::GONE => Ok(None),
            status if status.is_success() => self.http.read_end(response).await.map(Some),
            _ => self.read(response).await?.success().map(|()| None),
        }
    }

    /// Sends a request with the token, and follows it within its origin, as after a renaming.
    async fn exchange(
        &self,
        method: Method,
        mut url: Url,
        body: Option<&Value>,
        tag: Option<&HeaderValue>,
    ) -> Result<Response, Error> {
        let token = self.token.get().await?;
        for _ in 0..=MAX_REDIRECTS {
            let mut request = Request::new(method.clone(), url.clone());
            let headers = request.headers_mut();
            headers.extend([(AUTHORIZATION, token.header.clone()), (ACCEPT, JSON)]);
            headers.extend(tag.map(|tag| (IF_NONE_MATCH, tag.clone())));
            headers.extend(body.map(|_| (CONTENT_TYPE, JSON)));
            *request.body_mut() = body.map(|body| body.to_string().into());
            let response = self.http.send(request).await?;
            // After these two a change may have been made already.
            let repeats = body.is_none() || !matches!(response.status().as_u16(), 302 | 303);
            match destination(&response) {
                Some(next) if repeats && next.origin() == url.origin() => url = next,
                _ if response.status() == StatusCode::UNAUTHORIZED => {
                    return Err(self.token.refused(&token).await);
                }
                _ => return Ok(response),
            }
        }
        Err(Error::Unreachable(format!("it redirects over {MAX_REDIRECTS} times")))
    }

    async fn read(&self, response: Response) -> Result<Reply, Error> {
        if destination(&response).is_some() {
            let why = "the forge redirects to another address, where the token is not sent";
            return Err(Error::Access(format!("{why}; correct the remote, or the forge's url")));
        }
        self.http.read(response).await
    }
}

fn with_query(mut url: Url, pairs: &[(&str, &str)]) -> Url {
    url.query_pairs_mut().extend_pairs(pairs);
    url
}

fn destination(response: &Response) -> Option<Url> {
    let location = response.headers().get(LOCATION).filter(|_| response.status().is_redirection());
    response.url().join(location?.to_str().ok()?).ok()
}
