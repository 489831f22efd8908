//! `--upload`. The run is saved before anything is sent, so a failure costs nothing.

use std::path::Path;

use crate::cli::Options;
use crate::store::s3;
use crate::text::shell_word;
use crate::{Exit, console};

/// Says at the start what is bound to fail at the end.
pub(super) fn announce_obstacle(options: &Options) {
    if let Some(Err(cause)) = options.upload.as_ref().map(|to| s3::check(to, console::warning)) {
        console::warning(&format!("the upload will fail: {cause}"));
    }
}

/// Uploads unless the user interrupted, and gives the status to end with.
pub(super) fn after_run(folder: &Path, options: &Options, exit: Exit) -> Exit {
    let Some(address) = &options.upload else { return exit };
    let again = format!(
        "ringlab run --resume {} --upload {}",
        shell_word(&folder.to_string_lossy()),
        shell_word(&address.to_string())
    );
    if exit == Exit::Interrupted {
        console::warning(&format!("nothing was uploaded; to finish and upload: {again}"));
        return exit;
    }
    if let Err(cause) = s3::upload(folder, address, console::warning) {
        console::error(&format!("could not upload to {address}: {cause}"));
        console::note(&format!(
            "The run is saved. Repeat the upload, there or elsewhere, with: {again}"
        ));
        return Exit::Failed;
    }
    if !options.quiet {
        console::note(&format!("Uploaded to {address}"));
    }
    exit
}
