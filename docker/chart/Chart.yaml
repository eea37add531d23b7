apiVersion: v2
name: hermes-bridge
description: A Kafka proxy with the ports and names of ServiceNow's Hermes service
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
