//! Handing the outbox to the kernel, and taking its slots back.
//!
//! An ordinary send lends its slot until its last completion. A silent one has none unless it
//! fails, so it carries `MSG_DONTWAIT`: it then ends, one way or the other, inside the enter that
//! submits it. Once that enter's completions are read, the slots that none of them named are free.
#![allow(unsafe_code)]

use std::io;

use io_uring::{cqueue, opcode, squeue};

use super::EventLoop;
use super::message::Message;
use super::ring::{Completion, Modes, Op};
use super::zero_copy::ZeroCopy;
use crate::Worker;
use crate::reactor::{Count, Slot};

pub(super) struct Sends {
    /// How a send is first tried.
    first_try: Op,
    /// The slots of silent sends, which no completion will bring back.
    pub silent: Vec<Slot>,
    /// One for each slot, if any send may use `sendmsg`.
    messages: Box<[Message]>,
    plain_send: bool,
}

impl Sends {
    pub fn new(modes: Modes, slots: usize, has_control: bool) -> Self {
        Self {
            first_try: if modes.skip_success { Op::SilentSend } else { Op::Send },
            silent: Vec::with_capacity(slots),
            messages: Message::many(if modes.plain_send && !has_control { 0 } else { slots }),
            plain_send: modes.plain_send,
        }
    }
}

impl<W: Worker> EventLoop<'_, W> {
    #[inline]
    pub fn flush_outbox(&mut self) -> io::Result<()> {
        while let Some(slot) = self.reactor.cx.outbox.take() {
            self.send_datagram(slot, self.sends.first_try)?;
        }
        Ok(())
    }

    #[inline]
    fn send_datagram(&mut self, slot: Slot, op: Op) -> io::Result<()> {
        let (sends, files, outbox) = (&mut self.sends, &self.files, &self.reactor.cx.outbox);
        let (fd, (bytes, to)) = (files.socket(outbox.socket(slot)), outbox.datagram(slot));
        let (how, flags) = if op == Op::SilentSend {
            sends.silent.push(slot);
            (libc::MSG_DONTWAIT, files.flags | squeue::Flags::SKIP_SUCCESS)
        } else {
            (0, files.flags)
        };
        // Only `sendmsg` has control messages.
        let control = outbox.control(slot);
        let message = (control.is_some() || !sends.plain_send)
            .then(|| sends.messages[slot.0 as usize].for_sending(bytes, to, control));
        let (start, len) = (bytes.as_ptr(), bytes.len() as u32);
        let (name, name_len) = (to.as_ptr(), to.len());
        let entry = match (message, &self.zero_copy) {
            (None, None) => opcode::Send::new(fd, start, len)
                .flags(how)
                .dest_addr(name)
                .dest_addr_len(name_len)
                .build(),
            (None, Some(zero_copy)) => opcode::SendZc::new(fd, start, len)
                .zc_flags(zero_copy.flags)
                .buf_index(zero_copy.buffer_of(bytes))
                .dest_addr(name)
                .dest_addr_len(name_len)
                .build(),
            (Some(message), None) => opcode::SendMsg::new(fd, message).flags(how as u32).build(),
            (Some(message), Some(zero_copy)) => {
                opcode::SendMsgZc::new(fd, message).ioprio(zero_copy.flags).build()
            }
        };
        // SAFETY: a slot and its message never move, and are not reused before they are released.
        unsafe { self.ring.push(entry.flags(flags), op, slot.0) }
    }

    /// Takes back every slot that the kernel is done with, given all completions of an enter, and
    /// whether that has taken every request.
    #[inline]
    pub fn settle_sends(&mut self, completions: &[Completion], all_tried: bool) -> io::Result<()> {
        for completion in completions.iter().filter(|c| matches!(c.op, Op::Send | Op::SilentSend)) {
            let slot = Slot(completion.index);
            if completion.op == Op::SilentSend {
                self.sends.silent.retain(|&other| other != slot);
            }
            if let Some(zero_copy) = &self.zero_copy {
                if cqueue::notif(completion.flags) {
                    zero_copy.count(completion, &mut self.reactor.cx.counters);
                    self.reactor.cx.outbox.release(slot);
                    continue;
                }
                ZeroCopy::check(completion)?;
            }
            match completion.outcome() {
                // The kernel has a zero-copy send's bytes until a notice follows, even if it failed.
                Ok(_) if cqueue::more(completion.flags) => {}
                Err(error) if cqueue::more(completion.flags) => {
                    self.reactor.report_send_error(slot, error);
                }
                Ok(_) => self.reactor.cx.outbox.release(slot),
                // This time the kernel may wait for room.
                Err(error) if error.kind() == io::ErrorKind::WouldBlock => {
                    self.reactor.count(Count::SendsBlocked, 1);
                    self.send_datagram(slot, Op::Send)?;
                }
                Err(error) => self.reactor.send_failed(slot, error),
            }
        }
        if all_tried {
            self.sends.silent.drain(..).for_each(|slot| self.reactor.cx.outbox.release(slot));
        }
        Ok(())
    }
}
