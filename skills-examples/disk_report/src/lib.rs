//! An example of a shell template. For each further host, grant `shell:HOST:df -P -k`.

use schemars::JsonSchema;
use serde::Deserialize;
use skillbox_sdk::{Context, Result, skill};

#[derive(Deserialize, JsonSchema)]
struct Input {
    /// The hosts to look at. Without any, all that this skill may use.
    #[serde(default)]
    hosts: Vec<String>,
}

#[derive(Deserialize, JsonSchema)]
struct Config {
    /// How full a disk may be, in percent, before it is flagged.
    #[serde(default = "ninety")]
    #[schemars(range(min = 1, max = 100))]
    warn_at: u8,
}

fn ninety() -> u8 {
    90
}

/// Reports how full the disks of each host are, the fullest first.
#[skill(permissions = ["shell:localhost:df -P -k"], tags = ["hosts"])]
fn disk_report(input: Input, context: &Context, config: Config) -> Result<String> {
    let mut hosts = if input.hosts.is_empty() { context.get_hosts()? } else { input.hosts };
    if hosts.is_empty() {
        hosts.push("localhost".into());
    }
    // One host that is down should not hide the others.
    let section = |host: &String| match context.run_on_host(host, "df -P -k") {
        Ok(df) if df.stdout.is_empty() => format!("# {host}\ndf failed: {}", df.stderr.trim()),
        Ok(df) => format!("# {host}\n{}", table(&df.stdout, config.warn_at)),
        Err(error) => format!("# {host}\nNot checked: {error}"),
    };
    Ok(hosts.iter().map(section).collect::<Vec<_>>().join("\n\n"))
}

fn table(df: &str, warn_at: u8) -> String {
    let disk = |line: &str| {
        // A device's name and a mount point can both hold spaces, so the percentage is the landmark.
        let (figures, mount) = line.split_once("% ")?;
        let mut figures = figures.split_whitespace().rev();
        let (percent, free_kib) = (figures.next()?.parse::<u8>().ok()?, figures.next()?.parse::<f64>().ok()?);
        Some((percent, format!("{}: {percent}% full, {:.1} GiB free", mount.trim(), free_kib / 1_048_576.0)))
    };
    let is_in_memory = |line: &&str| ["tmpfs ", "devtmpfs ", "udev "].iter().any(|kind| line.starts_with(kind));
    let mut disks: Vec<_> = df.lines().filter(|line| !is_in_memory(line)).filter_map(disk).collect();
    disks.sort_by_key(|(percent, _)| std::cmp::Reverse(*percent));
    let row =
        |(percent, text): &(u8, String)| format!("- {text}{}", if *percent >= warn_at { " (WARNING)" } else { "" });
    disks.iter().map(row).collect::<Vec<_>>().join("\n")
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_fullest_real_disk_comes_first_and_is_flagged() {
        let df = "Filesystem 1024-blocks Used Available Capacity Mounted on\n\
                  /dev/a 4194304 2097152 2097152 50% /\n\
                  tmpfs 100 100 0 100% /run\n\
                  my share 20971520 19922944 1048576 95% /mnt/My Disk";
        assert_eq!(table(df, 90), "- /mnt/My Disk: 95% full, 1.0 GiB free (WARNING)\n- /: 50% full, 2.0 GiB free");
    }
}
