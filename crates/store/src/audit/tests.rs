use std::time::Duration;

use skillbox_model::{Code, Event};

use super::*;

fn numbered(number: u64) -> AuditRecord {
    AuditRecord { skill_id: Some(number), detail: Some(r#"{"time":"#.to_owned()), ..AuditRecord::now(Event::Run) }
}

fn found(log: &AuditLog, filter: &AuditFilter) -> Vec<u64> {
    let records = log.reader().unwrap().latest(filter, usize::MAX, |_| true, || true).unwrap();
    records.iter().rev().filter_map(|record| record.skill_id).collect()
}

fn all(log: &AuditLog) -> Vec<u64> {
    found(log, &AuditFilter::default())
}

#[test]
fn a_search_finds_the_same_whatever_has_happened_to_the_index_or_the_log() {
    let dir = tempfile::tempdir().unwrap();
    let (log, index) = (crate::Store::open(dir.path()).unwrap().audit, dir.path().join("index/audit"));
    for number in 0..4096 {
        let (skill, agent) = (Some(format!("x/s-{}", number % 7)), format!("a{}", number % 5).parse().ok());
        log.append(&AuditRecord {
            skill,
            agent,
            error: (number % 3 == 0).then_some(Code::Timeout),
            ..numbered(number)
        })
        .unwrap();
    }
    let filter = AuditFilter {
        skill: Some("s_0".into()),
        agent: "a0".parse().ok(),
        only_failures: true,
        ..AuditFilter::default()
    };
    let check = |numbers: &[u64]| {
        assert_eq!(all(&log), numbers);
        assert_eq!(
            found(&log, &filter),
            numbers.iter().copied().filter(|number| number % 105 == 0).collect::<Vec<_>>()
        );
    };
    let mut numbers: Vec<_> = (0..4096).collect();
    check(&numbers);
    let sound = std::fs::read(&index).unwrap();
    assert!(sound.len() > 4 * index::MARKS_IN_A_BLOCK * size_of::<Mark>());
    for place in [0, sound.len() / 2, sound.len() - 1] {
        let mut bytes = sound.clone();
        bytes[place] ^= 1;
        for damaged in [&bytes, &sound[..place]] {
            std::fs::write(&index, damaged).unwrap();
            check(&numbers);
            assert!(std::fs::read(&index).unwrap() == sound);
        }
    }
    for gone in [100..101, 2000..4095, 0..1] {
        let mut lines: Vec<_> = std::fs::read_to_string(dir.path().join("audit.jsonl"))
            .unwrap()
            .split_inclusive('\n')
            .map(String::from)
            .collect();
        lines.drain(gone.clone());
        numbers.drain(gone);
        std::fs::write(dir.path().join("audit.jsonl"), lines.concat()).unwrap();
        check(&numbers);
    }
}

#[test]
fn a_deleted_log_is_begun_again_but_not_in_another_home() {
    let dir = tempfile::tempdir().unwrap();
    let log = crate::Store::open(&dir.path().join("home")).unwrap().audit;
    std::fs::remove_file(dir.path().join("home/audit.jsonl")).unwrap();
    std::thread::sleep(Duration::from_millis(10));
    log.append(&numbered(1)).unwrap();
    assert_eq!(all(&log), [1]);

    std::fs::remove_dir_all(dir.path().join("home")).unwrap();
    crate::Store::open(&dir.path().join("home")).unwrap();
    std::thread::sleep(Duration::from_millis(10));
    assert!(log.append(&numbered(2)).unwrap_err().message.contains("replaced"));
}

#[test]
fn a_record_torn_at_any_byte_costs_no_other_record() {
    let torn = serde_json::to_vec(&numbered(99)).unwrap();
    for length in 0..torn.len() {
        let dir = tempfile::tempdir().unwrap();
        let log = crate::Store::open(dir.path()).unwrap().audit;
        log.append(&numbered(1)).unwrap();
        open_for_appending(&dir.path().join("audit.jsonl")).unwrap().write_all(&torn[..length]).unwrap();
        assert_eq!(all(&log), [1]);
        log.append(&numbered(2)).unwrap();
        assert_eq!(all(&log), [1, 2]);
    }
}
