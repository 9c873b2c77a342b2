apiVersion: v2
name: berth
description: Keeps many Kubernetes clusters running what you ask for
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.30.0-0"
