apiVersion: v2
name: berth-agent
description: Runs in a cluster that Berth cannot reach, and pulls its workloads
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
