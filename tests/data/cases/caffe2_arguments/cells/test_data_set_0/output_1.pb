Blayer3/hidden_state_lastJ$ë
> „M¾ô>ò#3>Ñ"¾ã)>P(>KÄˆ¾cQ’>