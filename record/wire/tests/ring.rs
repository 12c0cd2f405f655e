//! The ring, with both ends in one process.
#![allow(clippy::unwrap_used)]

use clrewind_format::ChunkHash;
use clrewind_wire::{Consumer, Packet, Producer, Session, Settings};
use std::time::Duration;

#[test]
fn packets_arrive_whole_and_in_order_at_any_pace() {
    for (seed, keep_last) in [(1, None), (2, None), (3, Some(1 << 20)), (4, Some(64 << 20))] {
        let (folder, mut random) = (tempfile::tempdir().unwrap(), fastrand::Rng::with_seed(seed));
        let session =
            Session::create(folder.path(), &Settings { keep_last, ..Settings::default() }).unwrap();
        let mut producer = Producer::create(&session).unwrap();
        let mut consumer = Consumer::accept(&session).unwrap().remove(0);
        let sizes = Vec::from_iter((0..4000).map(|at| random.usize(1..256 << (at % 11))));
        let chunk = |at: usize| [&at.to_le_bytes(), &vec![at as u8; sizes[at]][..]].concat();
        let mut intact = Vec::new();
        std::thread::scope(|scope| {
            let sender = scope.spawn(|| {
                (0..sizes.len())
                    .for_each(|at| _ = producer.send_chunk(&session, &chunk(at)).unwrap())
            });
            while !sender.is_finished() || consumer.backlog() > 0 {
                // The first seed keeps up, and the others sometimes let the ring fill.
                if seed > 1 && random.u32(..100) == 0 {
                    std::thread::sleep(Duration::from_millis(10));
                }
                consumer.consume(random.u64(1..2 << 20), |packets| {
                    for packet in packets {
                        intact.push(matches!(packet, Ok(Packet::Chunk(_, bytes)) if bytes == chunk(intact.len())));
                    }
                });
            }
        });
        assert_eq!(
            (intact.len(), intact.iter().position(|&ok| !ok)),
            (sizes.len(), None),
            "seed {seed}"
        );
    }
}

#[test]
fn a_chunk_is_sent_once_unless_the_trace_may_drop_it() {
    for (keep_last, expected) in [(None, vec![1, 2]), (Some(1 << 20), vec![1, 2, 1, 2])] {
        let folder = tempfile::tempdir().unwrap();
        let session =
            Session::create(folder.path(), &Settings { keep_last, ..Settings::default() }).unwrap();
        let mut producer = Producer::create(&session).unwrap();
        for last in [1, 2, 1, 2] {
            let chunk = [&[0; 999][..], &[last]].concat();
            assert_eq!(producer.send_chunk(&session, &chunk).unwrap(), ChunkHash::of(&chunk));
        }
        let mut arrived = Vec::new();
        Consumer::accept(&session).unwrap()[0].consume(1 << 20, |packets| {
            for packet in packets {
                let Ok(Packet::Chunk(_, bytes)) = packet else { panic!("no chunk") };
                arrived.push(bytes[999]);
            }
        });
        assert_eq!(arrived, expected);
    }
}
