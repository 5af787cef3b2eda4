apiVersion: v2
name: rowveil
description: An operator and MCP gateway that lets AI agents query databases under a disclosure policy
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.33.0-0"
keywords: [mcp, sql, postgresql, mysql, policy]
