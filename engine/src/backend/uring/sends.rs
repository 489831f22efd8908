//! Handing the outbox to the kernel, and taking its slots back.
//!
//! An ordinary send lends its slot until its last completion. A silent one has none unless it
//! fails, so it carries `MSG_DONTWAIT`: it then ends, one way or the other, inside the enter that
//! submits it. Once that enter's completions are read, the slots that none of them named are free.
#![allow(unsafe_code)]

use std::io;

use io_uring::{cqueue, opcode, squeue};

use super::files::Files;
use super::message::Message;
use super::refusal::check_zero_copy;
use super::ring::{Completion, Modes, Op, Ring};
use crate::Worker;
use crate::reactor::{Count, Outbox, Reactor, Slot};

pub(super) struct Sends {
    /// How a send is first tried.
    first_try: Op,
    /// The slots of silent sends.
    silent: Vec<Slot>,
    /// One for each slot, once any send has used `sendmsg`.
    messages: Box<[Message]>,
    plain_send: bool,
    zero_copy: bool,
}

impl Sends {
    pub fn new(modes: Modes, slots: usize) -> Self {
        Self {
            first_try: if modes.skip_success { Op::SilentSend } else { Op::Send },
            silent: Vec::with_capacity(slots),
            messages: Message::many(if modes.plain_send { 0 } else { slots }),
            plain_send: modes.plain_send,
            zero_copy: modes.zero_copy,
        }
    }

    /// Whether slots are lent that no completion will bring back.
    #[inline]
    pub fn has_silent(&self) -> bool {
        !self.silent.is_empty()
    }

    #[inline]
    pub fn flush(&mut self, ring: &mut Ring, files: &Files, outbox: &mut Outbox) -> io::Result<()> {
        while let Some(slot) = outbox.take() {
            self.push(ring, files, outbox, slot, self.first_try)?;
        }
        Ok(())
    }

    #[inline]
    fn push(
        &mut self,
        ring: &mut Ring,
        files: &Files,
        outbox: &Outbox,
        slot: Slot,
        op: Op,
    ) -> io::Result<()> {
        let (fd, (bytes, to)) = (files.socket(outbox.socket(slot)), outbox.datagram(slot));
        let (how, flags) = if op == Op::SilentSend {
            self.silent.push(slot);
            (libc::MSG_DONTWAIT, files.flags | squeue::Flags::SKIP_SUCCESS)
        } else {
            (0, files.flags)
        };
        // Only `sendmsg` can name the address to leave from.
        let from = outbox.packet_info(slot);
        let message = (from.is_some() || !self.plain_send).then(|| {
            if self.messages.is_empty() {
                self.messages = Message::many(outbox.slots());
            }
            self.messages[slot.0 as usize].for_sending(bytes, to, from)
        });
        let (start, len) = (bytes.as_ptr(), bytes.len() as u32);
        let (name, name_len) = (to.as_ptr(), to.len());
        let entry = match (message, self.zero_copy) {
            (None, false) => opcode::Send::new(fd, start, len)
                .flags(how)
                .dest_addr(name)
                .dest_addr_len(name_len)
                .build(),
            (None, true) => {
                opcode::SendZc::new(fd, start, len).dest_addr(name).dest_addr_len(name_len).build()
            }
            (Some(message), false) => opcode::SendMsg::new(fd, message).flags(how as u32).build(),
            (Some(message), true) => opcode::SendMsgZc::new(fd, message).build(),
        };
        // SAFETY: a slot and its message never move, and are not reused before they are released.
        unsafe { ring.push(entry.flags(flags), op, slot.0) }
    }

    /// Takes back every slot that the kernel is done with, given all completions of an enter.
    #[inline]
    pub fn settle<W: Worker>(
        &mut self,
        completions: &[Completion],
        ring: &mut Ring,
        files: &Files,
        reactor: &mut Reactor<W>,
    ) -> io::Result<()> {
        let all_tried = ring.has_submitted_all();
        for completion in completions.iter().filter(|c| matches!(c.op, Op::Send | Op::SilentSend)) {
            let slot = Slot(completion.index);
            if completion.op == Op::SilentSend {
                self.silent.retain(|&other| other != slot);
            }
            if self.zero_copy {
                check_zero_copy(completion.result)?;
            }
            match completion.outcome() {
                // The kernel has a zero-copy send's bytes until a notice follows, even if it failed.
                Ok(_) if cqueue::more(completion.flags) => {}
                Err(error) if cqueue::more(completion.flags) => {
                    reactor.bounced(reactor.cx.outbox.socket(slot), error);
                }
                Ok(_) => reactor.cx.outbox.release(slot),
                // This time the kernel may wait for room.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    reactor.count(Count::SendsBlocked, 1);
                    self.push(ring, files, &reactor.cx.outbox, slot, Op::Send)?;
                }
                Err(error) => reactor.send_failed(slot, error),
            }
        }
        if all_tried {
            self.silent.drain(..).for_each(|slot| reactor.cx.outbox.release(slot));
        }
        Ok(())
    }
}
