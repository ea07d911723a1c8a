//! What holds on both back ends. With PostgreSQL, the two stores have separate homes, as two machines do.

use std::collections::HashSet;
use std::time::{Duration, Instant};

use skillbox_model::Event;
use skillbox_test_postgres::{KEY, Postgres};

use super::*;

fn connect(home: &Path, url: &str) -> Result<Store> {
    Store::connect(home, &DatabaseAddress { url: url.to_owned(), key: KEY.to_owned() })
}

fn on_both(test: impl Fn(&Store, &Store)) {
    let dir = tempfile::tempdir().unwrap();
    let home = |name| dir.path().join(name);
    test(&Store::open(&home("files")).unwrap(), &Store::open(&home("files")).unwrap());
    on_postgres(|_, one, other| test(one, other));
}

fn on_postgres(test: impl FnOnce(&Postgres, &Store, &Store)) {
    let (Some(postgres), dir) = (Postgres::start(), tempfile::tempdir().unwrap()) else { return };
    let [one, other] = ["one", "other"].map(|name| connect(&dir.path().join(name), &postgres.url()).unwrap());
    test(&postgres, &one, &other);
}

#[track_caller]
fn soon(holds: impl Fn() -> bool) {
    let deadline = Instant::now() + Duration::from_secs(30);
    while !holds() {
        assert!(Instant::now() < deadline);
        std::thread::sleep(Duration::from_millis(5));
    }
}

fn put(store: &Store, key: &str, value: u32) -> Result<()> {
    store.state.write(|state| state.put(Table::Memory, key, &value))
}

fn get(store: &Store, key: &str) -> Result<Option<u32>> {
    store.state.read(|state| state.get(Table::Memory, key))
}

fn run_of(skill: u64) -> AuditRecord {
    AuditRecord { skill_id: Some(skill), ..AuditRecord::now(Event::Run) }
}

fn recorded(store: &Store) -> Vec<u64> {
    let records = store.audit.reader().unwrap().latest(&AuditFilter::default(), usize::MAX, |_| true, || true).unwrap();
    records.iter().rev().filter_map(|record| record.skill_id).collect()
}

#[test]
fn a_commit_is_seen_by_others_and_a_failed_change_or_a_later_one_is_not() {
    on_both(|one, other| {
        assert_eq!(get(other, "a"), Ok(None));
        put(one, "a", 1).unwrap();
        let failing = |state: &mut Transaction| -> Result<()> {
            state.put(Table::Memory, "a", &2)?;
            assert_eq!(state.values::<u32>(Table::Memory, "")?, [2]);
            Err(Error::cancelled())
        };
        assert_eq!(one.state.write(failing), Err(Error::cancelled()));
        let across_a_commit = |state: &Snapshot| {
            assert_eq!(state.get(Table::Memory, "a")?, Some(1));
            put(one, "b", 3).and_then(|()| state.keys(Table::Memory, ""))
        };
        assert_eq!(other.state.read(across_a_commit).unwrap(), ["a"]);
    });
}

#[test]
fn keys_are_any_text_in_the_order_of_their_bytes_and_values_may_be_large() {
    on_both(|one, other| {
        let long = format!(
            "a/{}",
            (0..600).map(|number| format!("{:x}", number * 7919)).collect::<Vec<_>>().concat().split_at(1300).0
        );
        let mut keys = ["a/", "a/\0", "a/%_'", "a/B", "a/a", "a/é", "a/\u{10ffff}!", &long];
        keys.sort_unstable();
        let large = "\0é".repeat(1 << 20);
        let fill = |state: &mut Transaction| {
            keys.iter()
                .chain(&["a", "a0", "gone"])
                .try_for_each(|key| state.set_text(Table::Memory, key, Some(&large)))?;
            state.delete(Table::Memory, "gone")
        };
        one.state.write(fill).unwrap();
        let check = |state: &mut Transaction| {
            assert_eq!(state.keys(Table::Memory, "a/")?, keys.map(|key| &key[2..]));
            assert_eq!(state.keys_before(Table::Memory, "a0", 2)?, ["a", "a/"]);
            assert!(
                state.get_text(Table::Memory, "a/\0")? == Some(large.clone())
                    && state.get_text(Table::Memory, "gone")?.is_none()
            );
            state.set_text(Table::Memory, "a", Some(&large)).map(|()| state.has_changes())
        };
        assert_eq!(other.state.write(check), Ok(false));
    });
}

#[test]
fn writers_take_turns_and_a_stuck_one_times_them_out_but_not_readers() {
    on_both(|one, other| {
        let count = |state: &mut Transaction| {
            state.put(Table::Memory, "n", &(state.get::<u32>(Table::Memory, "n")?.unwrap_or(0) + 1))
        };
        std::thread::scope(|scope| {
            for store in [one, other, one, other] {
                scope.spawn(|| (0..25).for_each(|_| store.state.write(count).unwrap()));
            }
        });
        let while_stuck =
            |_: &mut Transaction| Ok((put(other, "n", 0).unwrap_err().message.contains("locked"), get(other, "n")?));
        assert_eq!(one.state.write(while_stuck), Ok((true, Some(100))));
    });
}

#[test]
fn only_a_change_moves_the_generation_and_an_effect_is_recorded_only_as_of_the_latest() {
    on_both(|one, other| {
        let change = |value: u32| {
            one.change_registry(|registry, next| registry.put(Table::Skills, "a", &value).map(|()| next)).unwrap()
        };
        let first = change(1);
        change(1);
        assert_eq!(
            (one.generation_hint().unwrap_or(first), other.read_registry(|_, generation| Ok(generation))),
            (first, Ok(first))
        );
        soon(|| other.generation_hint() == Some(first));
        assert_eq!(other.record_as_of(&run_of(1), Some(first)), Ok(true));
        let second = change(2);
        assert_eq!(other.record_as_of(&run_of(2), Some(first)), Ok(false));
        assert_ne!(other.generation_hint(), Some(first));
        assert_eq!(other.record_as_of(&run_of(3), Some(second)), Ok(true));
        assert_eq!(recorded(one), [1, 3]);
    });
}

#[test]
fn a_turn_is_one_holders_and_a_scheduler_is_known_while_it_lasts() {
    on_both(|one, other| {
        let (turn, kept, announced) =
            (one.try_turn("a").unwrap().unwrap(), one.keep_blobs().unwrap(), one.announce_scheduler().unwrap());
        assert!(
            [one, other]
                .iter()
                .all(|store| store.try_turn("a").unwrap().is_none() && store.try_turn(BLOBS).unwrap().is_none())
        );
        drop((other.keep_blobs().unwrap(), other.try_turn("b").unwrap().unwrap()));
        soon(|| other.has_scheduler().unwrap());
        drop((turn, kept, announced));
        soon(|| other.try_turn("a").unwrap().is_some() && !other.has_scheduler().unwrap());
        other.own_blobs().unwrap();
    });
}

#[test]
fn a_damaged_blob_is_reported_and_mended_by_storing_it_again() {
    on_both(|one, other| {
        let digest = one.blobs.put(b"code").unwrap();
        match one.server() {
            Some(server) => server.put_blob(&digest.hex(), b"c0de").unwrap(),
            None => std::fs::write(one.home.join(BLOBS).join(digest.hex()), b"c0de").unwrap(),
        }
        assert!(other.blobs.get(&digest).unwrap_err().message.contains("damaged"));
        one.blobs.put(b"code").unwrap();
        assert_eq!(
            (other.blobs.get(&digest), other.blobs.other_than(&HashSet::new())),
            (Ok(b"code".into()), Ok(vec![(digest.hex(), 4)]))
        );
        one.blobs.delete(&digest.hex()).unwrap();
        assert!(other.blobs.get(&digest).unwrap_err().message.contains("missing"));
    });
}

#[test]
fn runs_are_counted_once_across_checkpoints_and_outboxes() {
    on_both(|one, other| {
        for round in 1..=3 {
            for run in 0..6000_u64 {
                let (error, detail) = ((run % 10 == 0).then_some(Code::Timeout), Some("x".repeat(600)));
                [one, other][usize::from(run % 7 == 0)]
                    .audit
                    .append(&AuditRecord { error, detail, ..run_of(2 + run % 2) })
                    .unwrap();
            }
            one.audit.append(&AuditRecord { event: Event::Disable, ..run_of(2) }).unwrap();
            soon(|| other.statistics(3).unwrap().total_executions == 3000 * round);
            let even = other.statistics(2).unwrap();
            assert_eq!((even.total_executions, even.failures), (3000 * round, 600 * round));
            one.audit.publish().and_then(|()| one.digest_audit_log()).unwrap();
            assert_eq!(one.statistics(2), Ok(even));
            assert_eq!(recorded(other).len() as u64, 6001 * round);
        }
        let rest =
            one.state.read(|state| one.audit.since(state.get(Table::Meta, "statistics_checkpoint")?.as_ref())).unwrap();
        assert_eq!(rest.reader.len(), Ok(rest.start));
    });
}

#[test]
fn statistics_outlast_a_log_that_is_moved_away() {
    let home = tempfile::tempdir().unwrap();
    for runs in 1..=2 {
        let store = Store::open(home.path()).unwrap();
        store.audit.append(&run_of(3)).and_then(|()| store.digest_audit_log()).unwrap();
        assert_eq!(store.statistics(3).unwrap().total_executions, runs);
        std::fs::remove_file(home.path().join(AUDIT)).unwrap();
    }
}

#[test]
fn statistics_outlast_a_log_that_is_truncated_in_the_database() {
    on_postgres(|postgres, one, other| {
        for runs in 1..=2 {
            one.audit.append(&run_of(3)).and_then(|()| one.audit.sync()).and_then(|()| one.digest_audit_log()).unwrap();
            assert_eq!((other.statistics(3).unwrap().total_executions, recorded(other)), (runs, vec![3]));
            postgres.sql("TRUNCATE skillbox.audit; UPDATE skillbox.home SET audit_end = 0");
        }
    });
}

#[test]
fn a_later_format_or_schema_is_refused() {
    on_both(|one, _| {
        one.state.write(|state| state.put(Table::Meta, "format", &2)).unwrap();
        let again = one.server().map_or_else(
            || Store::open(&one.home).and_then(|store| get(&store, "a")).map(drop),
            |_| {
                let BackEnd::Postgres(server) = &one.back_end else { unreachable!() };
                Tables::open(server, postgres::Part::State).map(drop)
            },
        );
        assert!(again.unwrap_err().hint.contains("Upgrade"));
    });
    on_postgres(|postgres, one, _| {
        postgres.sql("UPDATE skillbox.home SET version = version + 1");
        assert!(connect(&one.home, &postgres.url()).err().unwrap().hint.contains("Upgrade"));
        soon(|| get(one, "a").is_err_and(|error| error.hint.contains("Upgrade")));
    });
}

#[test]
fn nodes_that_start_together_set_a_database_up_once() {
    on_postgres(|postgres, one, _| {
        let url = postgres.create_database("fresh");
        let start = |number| put(&connect(&one.home, &url)?, &format!("{number}"), number);
        std::thread::scope(|scope| (0..8).for_each(|number| _ = scope.spawn(move || start(number).unwrap())));
        assert_eq!(
            connect(&one.home, &url).unwrap().state.read(|state| state.keys(Table::Memory, "")).unwrap().len(),
            8
        );
    });
}

#[test]
fn a_value_that_is_moved_in_the_database_is_not_believed() {
    on_postgres(|postgres, one, _| {
        put(one, "a", 1).unwrap();
        postgres.sql("UPDATE skillbox.entries SET key = 'b' WHERE key = 'a'");
        assert!(get(one, "b").unwrap_err().message.contains("tampered") && one.state.check().is_err());
    });
}

#[test]
fn after_a_crash_of_the_database_a_lapsed_lock_stops_changes_and_records_are_handed_in() {
    on_postgres(|postgres, one, other| {
        let kept = one.keep_blobs().unwrap();
        postgres.crash();
        one.audit.append(&run_of(7)).unwrap();
        soon(|| one.generation_hint().is_none() && get(one, "a").is_err());
        postgres.resume();
        soon(|| get(one, "a").is_ok() && get(other, "a").is_ok());
        assert!(put(one, "a", 1).is_err());
        drop(kept);
        put(one, "a", 1).unwrap();
        soon(|| recorded(other) == [7]);

        std::fs::write(other.local.join(AUDIT), "another log\n").unwrap();
        assert_eq!(recorded(other), [7]);
    });
}
