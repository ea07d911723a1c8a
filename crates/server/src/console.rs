//! The console's files, which are part of the program. They are served as they are written, with no build step.

pub(crate) struct Asset {
    pub(crate) path: &'static str,
    pub(crate) content_type: &'static str,
    pub(crate) text: &'static str,
}

/// Nothing is loaded from outside, and no string can become markup or script. There is no cookie for another site to
/// ride on: the page sends its token itself.
pub(crate) const HEADERS: [(&str, &str); 3] = [
    (
        "content-security-policy",
        "default-src 'none'; script-src 'self'; style-src 'self'; img-src 'self' data:; connect-src 'self'; \
         base-uri 'none'; form-action 'none'; frame-ancestors 'none'; require-trusted-types-for 'script'; trusted-types 'none'",
    ),
    ("referrer-policy", "no-referrer"),
    ("cross-origin-opener-policy", "same-origin"),
];

macro_rules! file {
    ($name:literal, $content_type:literal) => {
        Asset {
            path: concat!("/console/", $name),
            content_type: $content_type,
            text: include_str!(concat!("../console/", $name)),
        }
    };
}

macro_rules! with_scripts {
    ($($script:literal)*) => {
        &[
            Asset { path: "/", ..file!("index.html", "text/html; charset=utf-8") },
            file!("base.css", "text/css; charset=utf-8"),
            file!("pages.css", "text/css; charset=utf-8"),
            file!("icon.svg", "image/svg+xml"),
            $(file!($script, "text/javascript; charset=utf-8"),)*
        ]
    };
}

pub(crate) const ASSETS: &[Asset] = with_scripts!(
    "app.js" "api.js" "dom.js" "format.js" "widgets.js" "charts.js" "code.js" "diff.js" "markdown.js" "schema_form.js"
    "pages/catalogue.js" "pages/skill.js" "pages/overview.js" "pages/editor.js" "pages/history.js" "pages/config.js"
    "pages/inbox.js" "pages/runs.js" "pages/run.js" "pages/schedules.js" "pages/playground.js" "pages/tool_card.js"
    "pages/tokens.js" "pages/sign_in.js"
);
