<View>
  <Style>
    .examples p { margin: 0; padding: 6px 0; border-top: 1px solid rgba(128, 128, 128, 0.25); }
    .examples mark { background: #ffe58f; color: #000; padding: 0 2px; border-radius: 2px; }
    .examples code { white-space: pre-wrap; font-family: monospace !important; }
    textarea { font-family: monospace !important; }
  </Style>
  <Header value="$title" size="3"/>
  <Text name="stats" value="$stats"/>
  <Text name="figures" value="$figures"/>
  <Choices name="verdict" toName="stats" choice="single-radio" showInline="true"
           required="true" requiredMessage="Choose a verdict.">
    <Choice value="Accept" hotkey="1"/>
    <Choice value="Reject" hotkey="2"/>
    <Choice value="Unsure" hotkey="3"/>
    <Choice value="Always right" hotkey="4"/>
  </Choices>
  <View className="examples">
    <HyperText name="examples" value="$examples" inline="true"/>
  </View>
  <Header value="Rule" size="5"/>
  <TextArea name="rule" toName="stats" value="$rule" rows="5" editable="true"
            placeholder="Words or phrases, separated by commas"
            maxSubmissions="1" showSubmitButton="false"/>
  <Header value="Label" size="5"/>
  <Choices name="label" toName="stats" value="$labels" choice="single-radio" showInline="true"/>
  <HyperText name="report" inline="true" clickableLinks="true" value="&lt;a href='#' target='_blank'&gt;Open the report&lt;/a&gt;"/>
</View>
