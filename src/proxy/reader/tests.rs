use std::task::Waker;

use proptest::prelude::*;
use proptest::test_runner::RngSeed;

use super::*;
use crate::proxy::memory::Budget;

/// Gives its bytes in pieces of these sizes. A size of zero is a wait.
struct Pieces<'a, I>(&'a [u8], I);

impl<I: Iterator<Item = usize> + Unpin> AsyncRead for Pieces<'_, I> {
    fn poll_read(
        mut self: Pin<&mut Self>,
        _: &mut Context,
        space: &mut ReadBuf,
    ) -> Poll<io::Result<()>> {
        let Some(size @ 1..) = self.1.next() else { return Poll::Pending };
        let size = size.min(space.remaining()).min(self.0.len());
        space.put_slice(self.0.split_off(..size).unwrap());
        Poll::Ready(Ok(()))
    }
}

impl<I> MaybePlain for Pieces<'_, I> {}

fn sizes() -> impl Strategy<Value = usize> {
    prop_oneof![0..8usize, 0..300usize, 4080..4100usize, 0..70_000usize, 0..600_000usize]
}

proptest! {
    #![proptest_config(ProptestConfig { rng_seed: RngSeed::Fixed(1), ..Default::default() })]

    #[test]
    fn frames_come_out_whole_however_the_stream_is_cut(
        lens in prop::collection::vec(sizes(), 1..12),
        pieces in prop::collection::vec(sizes(), 0..12),
    ) {
        let frames: Vec<_> = lens.iter().zip(1u8..).map(|(len, fill)| vec![fill; *len]).collect();
        let framed = |frame: &Vec<u8>| [&(frame.len() as u32).to_be_bytes()[..], frame].concat();
        let wire = frames.iter().map(framed).collect::<Vec<_>>().concat();
        let mut stream = Pieces(&wire, pieces.iter().copied().chain([0, 5000]).cycle());
        let budget = Budget::new(16 << 20);
        let mut reader = FrameReader::new(budget.requests.clone());
        let mut seen = Vec::new();
        loop {
            match reader.poll_frame(&mut Context::from_waker(Waker::noop()), &mut stream, 1 << 20, |_| false) {
                Poll::Ready(Ok(frame)) => seen.push(frame.to_vec()),
                Poll::Ready(Err(_)) => break,
                Poll::Pending if !reader.awaits_rest() => prop_assert_eq!(reader.held(), 0),
                Poll::Pending => {}
            }
        }
        prop_assert!(seen == frames);
    }
}

#[test]
fn an_announced_frame_takes_no_memory_until_it_comes() {
    let budget = Budget::new(64 << 20);
    let mut reader = FrameReader::new(budget.requests.clone());
    let mut stream = Pieces(&[0, 0xff, 0, 0, 1, 2, 3], [7].into_iter());
    assert!(
        reader
            .poll_frame(&mut Context::from_waker(Waker::noop()), &mut stream, 16 << 20, |_| false)
            .is_pending()
    );
    assert!(reader.awaits_rest() && budget.held() == 0);
}
