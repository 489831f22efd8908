#!/usr/bin/env bash
# Starts a Slurm cluster whose only node is h1, inside what build.sh made, and returns when it is up.
set -euo pipefail

mkdir -p /run/munge /run/slurm/{state,spool} etc/slurm
mount --bind etc/slurm /etc/slurm
echo '10.1.0.254 controller' >>/etc/hosts
hostname controller
cat >/etc/slurm/slurm.conf <<END
ClusterName=lab
SlurmctldHost=controller
SlurmUser=root
StateSaveLocation=/run/slurm/state
SlurmdSpoolDir=/run/slurm/spool
SlurmctldPidFile=/run/slurm/slurmctld.pid
SlurmdPidFile=/run/slurm/slurmd.pid
SlurmctldLogFile=$PWD/slurmctld.log
SlurmdLogFile=$PWD/slurmd.log
ProctrackType=proctrack/linuxproc
TaskPlugin=task/affinity
SelectType=select/cons_tres
SelectTypeParameters=CR_CPU
MpiDefault=none
MailProg=/bin/true
$(slurmd -C | sed -n '1s/^NodeName=[^ ]*/NodeName=h1/p')
PartitionName=all Nodes=h1 Default=YES State=UP
END

mungekey --create --keyfile /run/munge/key
munged --force --key-file /run/munge/key --log-file /run/munge/log --seed-file /run/munge/seed
slurmctld
nsenter --net=/run/netns/h1 slurmd -N h1

until [[ $(sinfo --noheader --format %T) == idle ]]; do
  ((SECONDS < 30)) || { cat slurmctld.log slurmd.log >&2 && exit 1; }
  sleep 0.1
done
